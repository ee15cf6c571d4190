" Syntax of ptoc's stage language. Put it in ~/.vim/syntax/, and add: autocmd BufRead,BufNewFile *.pto setfiletype pto
if exists("b:current_syntax")
  finish
endif
syntax match ptoDeclaration "\v^\s*(kernel|dim|const|input|output|inout|tolerance|fuse|stage|fn)\ze\s+\w"
syntax match ptoDeclaration "\v(^\s*dim\s.*\s)@<=(step|sweep|assumed)>"
syntax match ptoDeclaration "\v(^\s*(input|output|inout)\s.*\s)@<=(stride|layout\s+nz|unique)>"
syntax match ptoKeyword "\v^\s*parallel\ze\s+\w"
syntax keyword ptoKeyword for in return if else and or not is assert
syntax keyword ptoType f16 bf16 f32 i8 i32 i64 bool float16 bfloat16 float32 int8 int32 int64
syntax keyword ptoType u8 i4 f8e4m3 f8e5m2 e8m0 f4e2m1 uint8 int4 float8_e4m3fn float8_e5m2 float8_e8m0fnu float4_e2m1fn
syntax keyword ptoConstant True False None inf nan pi
syntax match ptoNumber "\v<\d[0-9_]*(\.\.@!\d*)?([eE][-+]?\d+)?"
syntax match ptoString /"[^"]*"\|'[^']*'/
syntax match ptoComment "#.*"
highlight default link ptoDeclaration Statement
highlight default link ptoKeyword Keyword
highlight default link ptoType Type
highlight default link ptoConstant Constant
highlight default link ptoNumber Number
highlight default link ptoString String
highlight default link ptoComment Comment
let b:current_syntax = "pto"
