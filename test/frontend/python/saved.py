# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""A compiled model is saved with its weights, and loaded again."""

import json
import shutil
import sys
import unittest
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ptoc
import torch
from ptoc._tensors import read_weights
from torch import nn
from torch.testing import assert_close

sys.path.append(str(Path(__file__).parent / "Inputs"))
import saved_model
from saved_model import Model, decode

torch.set_grad_enabled(False)
model, kernel = saved_model.compiled(ptoc)
kernel.save("model")


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def tensors(result):
    return [result["scores"].logits, *result["scores"].best, result["cache"].rows, result["cache"].steps]


class Calls(unittest.TestCase):
    def test_it_is_called_like_the_model(self):
        with mock.patch("subprocess.Popen", side_effect=AssertionError):
            got, wanted = decode(ptoc.load("model"), 5, 4), decode(Model(), 5, 4)
        assert_close(tensors(got), tensors(wanted))
        self.assertEqual([*map(type, [got, *got.values()])], [*map(type, [wanted, *wanted.values()])])
        self.assertEqual((got["phase"], got["dtype"]), (saved_model.Phase.STEP, torch.float32))

    def test_tied_weights_are_stored_once(self):
        (path,) = Path("model").glob("*.safetensors")
        self.assertEqual([each.shape for each in read_weights(path).values()].count((10, 4)), 1)

    def test_calls_that_need_another_trace(self):
        loaded, ids = ptoc.load("model"), torch.arange(3)
        for call, message in [
            (lambda: loaded(torch.arange(9), None, scale=0.5), "dim S is 9, outside its range 1..8"),
            (lambda: loaded(ids, None, scale=1.0), "compiled for the argument 0.5, not 1.0"),
            (lambda: loaded(ids, None), "not those that the model was compiled with"),
            (lambda: loaded(ids.int(), None, scale=0.5), "no kernel for the types.*make such a call before saving"),
            (lambda: decode(loaded, 8, 6), "no kernel for the sizes"),
        ]:
            with self.assertRaisesRegex(ptoc.Error, message):
                call()

    def test_a_loaded_model_is_saved_with_its_buffers(self):
        loaded, twin = ptoc.load("model"), Model()
        decode(loaded, 2, 1), decode(twin, 2, 1)
        loaded.save("again")
        assert_close(tensors(decode(ptoc.load("again"), 2, 1)), tensors(decode(twin, 2, 1)))

    def test_nested_arguments_and_the_layouts_of_weights(self):
        convolution, linear = nn.Conv2d(4, 4, 3).to(memory_format=torch.channels_last), nn.Linear(3, 8)

        def function(given):
            return linear(convolution(given["images"][0])) * given["scale"], None

        given = {"images": [torch.rand(1, 4, 5, 5)], "scale": torch.tensor(2.0)}
        ptoc.compile(function, [given], nz_weights=True).save(Path("new", "folder"))
        loaded = ptoc.load("new/folder")
        assert_close(loaded(given | {"scale": 3.0}), function(given | {"scale": 3.0}), rtol=1e-4, atol=1e-4)
        with self.assertRaisesRegex(ptoc.Error, "not those that the model was compiled with"):
            loaded({"images": given["images"][0], "scale": 2.0})


class Folders(unittest.TestCase):
    def copy(self):
        shutil.rmtree("copy", ignore_errors=True)
        return shutil.copytree("model", Path("copy"))

    def test_damage_is_named(self):
        def edited(old, new):
            return lambda contents: contents.replace(old, new, 1)

        for pattern, damage, message in [
            ("ptoc.json", None, "is no saved model"),
            ("ptoc.json", lambda contents: contents[:300], "ptoc.json is damaged"),
            ("ptoc.json", lambda _: b"[]", "does not describe a model"),
            ("ptoc.json", edited(b'"max": 8', b'"max": 9'), "ptoc.json is damaged"),
            ("ptoc.json", edited(b'"version": 1', b'"version": 2'), "format version 2.*update ptoc"),
            ("*.safetensors", None, "cannot read.*safetensors: No such file"),
            ("*.safetensors", lambda contents: contents[:-1] + b"\1", "safetensors is damaged"),
            ("*.so", lambda contents: contents[:5000], "so is damaged or cut off"),
            ("*.pto", lambda _: b"", "pto is damaged"),
        ]:
            path = next(self.copy().glob(pattern))
            path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
            with self.subTest(message), self.assertRaisesRegex(ptoc.Error, message):
                ptoc.load("copy")

    def test_texts_as_an_editor_or_git_leaves_them(self):
        description = self.copy() / "ptoc.json"
        description.write_text(json.dumps(json.loads(description.read_text()), indent=2), "utf-8-sig", newline="\r\n")
        for program in Path("copy").glob("*.pto"):
            program.write_text(program.read_text(), newline="\r\n")
        assert_close(tensors(decode(ptoc.load("copy"), 2, 1)), tensors(decode(Model(), 2, 1)))

    def test_saving_again_replaces_only_the_model(self):
        (self.copy() / "notes.txt").write_text("mine")
        with doubled():
            kernel.save("copy")
        self.assertEqual(len(files("copy")), len(files("model")) + 1)
        self.assertEqual(files("copy")["notes.txt"], b"mine")
        assert_close(decode(ptoc.load("copy"), 2, 0)["cache"].rows, decode(Model(), 2, 0)["cache"].rows * 2)

    def test_a_failure_leaves_what_was_there(self):
        self.copy()
        replace = Path.replace

        def failing(path, target):
            if path.name == "ptoc.json":
                raise OSError("the disk is full")
            return replace(path, target)

        for folder in "copy", "absent/inner":
            with doubled(), mock.patch.object(Path, "replace", failing), self.assertRaisesRegex(ptoc.Error, "is full"):
                kernel.save(folder)
        self.assertEqual(files("copy"), files("model"))
        self.assertFalse(Path("absent").exists())
        with self.assertRaisesRegex(ptoc.Error, "cannot save the model in.*ptoc.json"):
            kernel.save("model/ptoc.json")

    def test_what_cannot_be_saved(self):
        layer = nn.Linear(4, 4, device="meta")
        compiled = ptoc.compile(layer, [torch.ones(4)])
        with self.assertRaisesRegex(ptoc.Error, "weight is on meta"):
            compiled.save("refused")
        layer.eval()
        with self.assertRaisesRegex(ptoc.Error, "has changed since it was last traced"):
            compiled.save("refused")
        self.assertFalse(Path("refused").exists())


@contextmanager
def doubled():
    model.embedding.weight.mul_(2)
    yield
    model.embedding.weight.div_(2)


unittest.main()
