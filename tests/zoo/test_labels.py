"""bisenetv2 gives a label for each pixel, and the zoo's checker wants all of them equal.

One pixel's two best scores are 6e-7 apart in Paddle, so the order of a sum decides it. This holds
the optimised model to Paddle's labels everywhere else.
"""

import numpy as np


def test_labels_differ_in_no_more_than_the_tied_pixel(build, zoo, output_of, tmp_path):
    model = zoo / "bisenetv2"
    for case, ties in (("0", 1), ("1", 0)):
        folder = model / "cases" / case
        output_of(
            build / "bin/skiff", "run", model, "--inputs", folder / "in", "--outputs", tmp_path
        )
        assert (np.load(tmp_path / "0.npy") != np.load(folder / "out/0.npy")).sum() <= ties
