"""PDFs, which are written here object by object."""

import pytest
from PIL import Image

WHITE, RED, BLUE = [255, 255, 255], [255, 0, 0], [0, 0, 255]


@pytest.fixture
def pdfium(build):
    path = build / "lib/libpdfium.so"
    if not path.exists():
        pytest.skip("this build has no PDFium")
    return path


def stream(commands):
    return f"<</BBox[0 0 10 10]/Length {len(commands)}>>stream\n{commands}\nendstream"


def pdf(page, *others, catalog="", trailer=""):
    """A file of one page. The other objects are numbered from 4."""
    objects = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", "<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    objects += [f"<</Type/Page/Parent 2 0 R{page}>>", *others]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n{0:010} 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    end = (
        f"trailer<</Root 1 0 R/Size {len(objects) + 1}{trailer}>>\nstartxref\n{len(text)}\n%%EOF\n"
    )
    return (text + table + end).encode()


def test_pages_are_drawn_at_the_resolution(pdfium, pages_of, error_of, saved):
    images = [Image.new("RGB", (36, 18), colour).quantize() for colour in ["red", "blue"]]
    contents = saved(images[0], "PDF", save_all=True, append_images=images[1:])
    pages = pages_of(contents, dpi=100, pdfium=pdfium)
    assert [(page.shape, list(page[9, 9])) for page in pages] == [
        ((25, 50, 3), c) for c in (RED, BLUE)
    ]
    assert "more pages than the limit" in error_of(contents, max_pages=1)
    for length in [len(contents) // 2, contents.rindex(b"\nxref")]:
        assert "cut short" in error_of(contents[:length])


def test_annotations_and_forms_show_on_a_turned_page(pdfium, pages_of):
    contents = pdf(
        "/MediaBox[0 0 30 10]/Rotate 90/Annots[4 0 R 5 0 R]",
        "<</Subtype/Stamp/Rect[0 0 10 10]/AP<</N 6 0 R>>>>",
        "<</Subtype/Widget/FT/Tx/T(name)/V(x)/Rect[20 0 30 10]/AP<</N 7 0 R>>>>",
        stream("1 0 0 rg 0 0 10 10 re f"),
        stream("0 0 1 rg 0 0 10 10 re f"),
        catalog="/AcroForm<</Fields[5 0 R]>>",
    )
    (page,) = pages_of(contents)
    assert page[5::10, 5].tolist() == [RED, WHITE, BLUE]


def test_huge_and_encrypted_files_are_refused(pdfium, error_of):
    assert "at 72 dpi, the page has 90000x90000 pixels" in error_of(
        pdf("/MediaBox[0 0 90000 90000]")
    )
    lock = f"<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>"
    assert "encrypted" in error_of(pdf("", lock, trailer="/Encrypt 4 0 R/ID[(a)(a)]"))


# PDFium can be paused between a page's own objects, but not within a form.
@pytest.mark.parametrize("is_in_a_form", [False, True])
def test_a_slow_page_ends_at_the_time_limit(pdfium, error_of, is_in_a_form):
    fills = stream("0 0 m 10 1 l 1 10 l f " * 100_000)
    contents = pdf(
        "/MediaBox[0 0 10 10]/Resources<</XObject<</F 5 0 R>>>>/Contents 4 0 R",
        stream("/F Do") if is_in_a_form else fills,
        fills.replace("<<", "<</Subtype/Form"),
    )
    assert "longer than the limit of 0.5 s" in error_of(contents, dpi=36_000, max_seconds=0.5)


def test_a_missing_library_is_named(error_of, tmp_path):
    assert "cannot read PDFium at" in error_of(pdf(""), pdfium=tmp_path / "absent.so")
