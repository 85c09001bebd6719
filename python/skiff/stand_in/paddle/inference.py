from skiff.inference import *  # noqa: F403
