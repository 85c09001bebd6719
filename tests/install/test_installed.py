"""Installs the build, moves it, and builds clients against it as users do."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

STRICT = "-Wall -Wextra -Werror -pedantic-errors"


@pytest.fixture(scope="module")
def prefix(build, output_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def build_example(root, prefix, output_of, tmp_path_factory):
    def run(name, *options):
        folder = tmp_path_factory.mktemp(name)
        source = shutil.copytree(root / "examples" / name, folder / "source")
        output_of("cmake", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
        output_of("cmake", "--build", folder)
        return folder

    return run


@pytest.fixture(params=["digits", "ppocr-v4-rec"])
def case(request, digits):
    """A model's program and weights, an input, and Paddle's output."""
    if request.param == "digits":
        files = [digits.model / f"digits.{kind}" for kind in ("json", "pdiparams")]
        return files, digits.images, digits.scores
    folder = request.getfixturevalue("zoo") / request.param
    files = [folder / f"inference.{kind}" for kind in ("pdmodel", "pdiparams")]
    return files, np.load(folder / "cases/0/in/x.npy"), np.load(folder / "cases/0/out/0.npy")


def expect_paddles_result(output_of, command, array, expected):
    result = output_of(*command, *array.shape, input=array.tobytes(), text=False)
    np.testing.assert_allclose(np.frombuffer(result, np.float32), expected.ravel(), atol=2e-4)


def test_the_command_finds_its_library(prefix, output_of, digits):
    text = output_of(prefix / "bin/skiff", "run", digits.model, "--input", digits.files[7])
    assert "top 5: 7 " in text


@pytest.mark.parametrize(
    "library, namespace, headers",
    [
        ("skiff", "skiff", "skiff/*.h"),
        ("skiff_tasks", "skiff", "skiff/*.h"),
        ("paddle_inference", "paddle(?:_infer)?", "paddle_*.h paddle/extension/*.h"),
        ("paddle_inference_c", "", "pd_*.h"),
        ("paddle_light_api_shared", "paddle::lite(?:_api)?", "lite/api/*.h"),
    ],
)
def test_only_the_public_api_is_exported(prefix, output_of, library, namespace, headers):
    files = [file for pattern in headers.split() for file in (prefix / "include").glob(pattern)]
    text = "".join(file.read_text() for file in files)
    declared = set(re.findall(r"\w+", text))
    symbols = output_of(
        "nm", "-DCj", "--defined-only", prefix / f"lib/lib{library}.so"
    ).splitlines()
    assert symbols
    for symbol in symbols:
        if symbol.endswith("for skiff::Error"):  # Whatever throws or catches it carries its type.
            continue
        name = re.sub(r"^(typeinfo|typeinfo name|vtable) for |\[abi:\w+\]|\(.*", "", symbol)
        assert re.match(f"{namespace}::|Skiff" if namespace else "PD_", name), symbol
        assert set(re.findall(r"\w+", name)) <= declared, symbol


def test_the_c_api_has_each_function_of_paddles(prefix, output_of):
    """The list joins Paddle's own headers with what PaddleSharp imports."""
    paddles = set(Path(__file__).with_name("paddle_c_api.txt").read_text().split())
    headers = "".join(file.read_text() for file in (prefix / "include").glob("pd_*.h"))
    exported = output_of("nm", "-Dj", "--defined-only", prefix / "lib/libpaddle_inference_c.so")
    assert set(exported.split()) == set(re.findall(r"(PD_\w+)\(", headers))
    assert paddles - set(exported.split()) == set()


def test_the_native_headers_are_cpp17(prefix, output_of, lookup, tmp_path):
    (tmp_path / "main.cc").write_text("""#include <skiff/skiff.h>
        int main(int, char** argv) {
          try { skiff::Model::Load("missing"); return 1; } catch (const skiff::Error&) {}
          return skiff::Model::Load(argv[1]).inputs().size() == 2 ? 0 : 1;
        }""")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lskiff"]
    output_of("c++", "-std=c++17", *STRICT.split(), "main.cc", *flags, cwd=tmp_path)
    output_of(tmp_path / "a.out", lookup.model)


def test_lites_headers_are_cpp11(prefix, output_of, lookup, tmp_path):
    (tmp_path / "main.cc").write_text("""#include "cxx_api.h"
        #include "paddle_api.h"
        #include "paddle_image_preprocess.h"
        int main(int, char** argv) {
          paddle::lite_api::CxxConfig config;
          config.set_model_dir(argv[1]);
          return CreatePaddlePredictor(config)->GetInputNames().size() == 2 ? 0 : 1;
        }""")
    flags = [f"-I{prefix}/include/lite/api", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    flags += ["-lpaddle_full_api_shared"]
    output_of("c++", "-std=c++11", *STRICT.split(), "main.cc", *flags, cwd=tmp_path)
    output_of(tmp_path / "a.out", lookup.model)


@pytest.fixture(scope="module")
def ocr_client(prefix, output_of, tmp_path_factory):
    program = tmp_path_factory.mktemp("client") / "ocr_client"
    libraries = [f"-L{prefix}/paddle/lib", f"-Wl,-rpath,{prefix}/paddle/lib", "-lpaddle_inference"]
    libraries += [prefix / "third_party/install/openblas/lib/libopenblas.a"]
    libraries += ["-lglog", "-lgflags", "-lgomp", "-ldl", "-lrt", "-lpthread"]
    flags = ["-std=c++11", *STRICT.split(), f"-I{prefix}/paddle/include"]
    output_of("c++", *flags, Path(__file__).with_name("ocr_client.cc"), *libraries, "-o", program)
    return program


def test_a_client_that_links_as_paddleocr_does(ocr_client, output_of, case):
    files, array, expected = case
    expect_paddles_result(output_of, [ocr_client, *files, "mkldnn"], array, expected)


@pytest.fixture(scope="module")
def operators(root, prefix, output_of, tmp_path_factory):
    """A library of PD_BUILD_OP, built as the manual says."""
    library = tmp_path_factory.mktemp("operators") / "libops.so"
    flags = ["-std=c++11", *STRICT.split(), "-shared", "-fPIC", f"-I{prefix}/include"]
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lpaddle_inference"]
    output_of("c++", *flags, root / "tests/models/custom/ops.cc", *libraries, "-o", library)
    return library


def test_the_command_loads_a_library_of_operators(root, prefix, operators, output_of):
    model = root / "tests/models/custom/model.pdmodel"
    assert "positives" in output_of(
        prefix / "bin/skiff", "inspect", model, "--custom-ops", operators
    )


def test_a_client_that_links_its_operators_as_paddles_demos_do(
    root, prefix, operators, output_of, tmp_path
):
    (tmp_path / "main.cc").write_text("""#include "paddle_inference_api.h"
        int main(int, char** argv) {
          auto predictor = paddle::CreatePaddlePredictor(paddle::AnalysisConfig(argv[1], ""));
          return predictor->GetOutputNames().size() == 3 ? 0 : 1;
        }""")
    models, lib = root / "tests/models/custom", prefix / "paddle/lib"
    others = prefix / "third_party/install"
    libraries = [lib / f"lib{name}.so" for name in ("paddle_inference", "phi", "phi_core")]
    libraries += [lib / "libphi_gpu.so", lib / "libcommon.so", f"-Wl,-rpath,{lib}"]
    libraries += [others / "onnxruntime/lib/libonnxruntime.so.1.10.0"]
    for name in "cryptopp", "onnxruntime", "paddle2onnx":
        libraries += [f"-L{others}/{name}/lib", f"-l{name}"]
    flags = ["-std=c++11", *STRICT.split(), f"-I{prefix}/paddle/include"]
    output_of("c++", *flags, "main.cc", *libraries, "-Wl,--no-as-needed", operators, cwd=tmp_path)
    output_of(tmp_path / "a.out", models / "model.json")


def test_each_c_header_stands_alone_as_cgo_includes_it(prefix, output_of):
    names = ["common", "config", "inference_api", "predictor", "tensor", "types", "utils"]
    flags = ["-std=c99", *STRICT.split(), f"-I{prefix}/paddle/include", "-fsyntax-only", "-xc", "-"]
    for name in names:
        output_of("cc", *flags, input=f'#include "pd_{name}.h"')
    # Go's version.go counts on this header for that function.
    output_of("cc", *flags, input='#include "pd_predictor.h"\nint size = sizeof PD_GetVersion();')


@pytest.fixture(scope="module")
def c_example(build_example):
    return build_example("c", f"-DCMAKE_C_FLAGS={STRICT}") / "run_model"


def test_the_c_example(c_example, output_of, case):
    files, array, expected = case
    expect_paddles_result(output_of, [c_example, files[0].parent], array, expected)


def test_the_ocr_examples_read_the_page(build_example, output_of, note):
    folder = build_example("ocr", f"-DCMAKE_C_FLAGS={STRICT}", f"-DCMAKE_CXX_FLAGS={STRICT}")
    for program in "read_page", "read_page_c":
        assert note.is_in(output_of(folder / program, note.det, note.rec, note.file))


def test_a_program_links_the_static_library(root, prefix, output_of, note, tmp_path):
    if not (prefix / "lib/libskiff.a").exists():
        pytest.skip("SKIFF_STATIC is off")
    # The whole archive is linked, to show that it lacks nothing and has nothing twice.
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
        project(Client CXX)
        find_package(Skiff REQUIRED)
        add_executable(read_page "{root}/examples/ocr/read_page.cc")
        target_link_libraries(read_page
          -Wl,--whole-archive Skiff::static -Wl,--no-whole-archive)""")
    output_of("cmake", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "out")
    program = tmp_path / "out/read_page"
    assert "libskiff" not in output_of("ldd", program)
    assert note.is_in(output_of(program, note.det, note.rec, note.file))


def test_cpack_makes_an_archive_that_works_where_it_is_unpacked(build, output_of, digits, tmp_path):
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path)
    [archive] = tmp_path.glob("skiff-*-linux-*.tar.gz")
    output_of("tar", "xf", archive, "-C", tmp_path)
    command = tmp_path / archive.name.removesuffix(".tar.gz") / "bin/skiff"
    assert "top 5: 7 " in output_of(command, "run", digits.model, "--input", digits.files[7])
