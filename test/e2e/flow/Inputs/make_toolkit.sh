#!/bin/sh
# Usage: make_toolkit.sh STAND_IN FOLDER
# Makes a copy of the stand-in toolkit whose bisheng miscompiles: it first runs the sed script $MISCOMPILE on the source.
# It also keeps what it has built, since the tests build the same few kernels many times.
set -eu
mkdir -p "$2/bin" "$2/built"
for part in "$1"/*; do
    [ "$part" = "$1/bin" ] || ln -s "$part" "$2/"
done
ln -s "$1/bin/bisheng" "$2/bin/true_bisheng"
cat > "$2/bin/bisheng" <<'END'
#!/bin/sh
set -eu
here=$(dirname "$0") previous=
for word; do
    case $word in *.cpp) source=$word ;; esac
    [ "$previous" != -o ] || library=$word
    previous=$word
done
cp "$source" "$library.cpp"
sed -i "${MISCOMPILE:-}" "$library.cpp"
kept=$here/../built/$(grep -v '^ *//' "$library.cpp" | cksum | tr ' ' _).so
if [ ! -e "$kept" ]; then
    for word; do
        shift
        [ "$word" != "$source" ] || word=$library.cpp
        set -- "$@" "$word"
    done
    "$here/true_bisheng" "$@"
    cp "$library" "$kept.$$"
    mv "$kept.$$" "$kept"
fi
cp "$kept" "$library"
END
chmod +x "$2/bin/bisheng"
