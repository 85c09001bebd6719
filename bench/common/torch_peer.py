"""Times the GPU peer: PyTorch with cuDNN, compiled with frozen weights and replayed as one graph.

`bench gpu` runs it with NETWORK BATCH half|fp32. It prints the median device time in milliseconds,
of the eager or the compiled network, whichever is faster.
NETWORK is "bert" or a name in timm. The input is on the device already, and fp32 uses no TF32.
Several copies may run at once: they compile side by side, and are timed one at a time.
"""

import fcntl
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import timm
import torch
from transformers import BertConfig, BertModel

Network = Callable[[torch.Tensor], torch.Tensor]


def build(name: str, batch: int, dtype: torch.dtype) -> tuple[Network, torch.Tensor]:
    if name == "bert":
        bert = BertModel(BertConfig()).eval().cuda().to(dtype)
        return (lambda x: bert(x).last_hidden_state), torch.randint(0, 30000, (batch, 128)).cuda()
    net = timm.create_model(name).eval()
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.3, 0.8)
    net = timm.utils.reparameterize_model(net).cuda().to(dtype)
    x = torch.randn(batch, 3, 224, 224, device="cuda", dtype=dtype)
    return net.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)


def replay_ms(net: Network, x: torch.Tensor) -> float:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            net(x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        net(x)
    times: list[float] = []
    for _ in range(220):
        start, end = torch.cuda.Event(True), torch.cuda.Event(True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times[20:])


def main(name: str, batch: str, precision: str) -> None:
    from torch._inductor import config as inductor

    inductor.freezing = True
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with torch.no_grad(), Path(tempfile.gettempdir(), "skiff_torch_peer.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        net, x = build(name, int(batch), torch.half if precision == "half" else torch.float)
        compiled = torch.compile(net)
        compiled(x)
        torch.cuda.synchronize()
        fcntl.flock(lock, fcntl.LOCK_UN)
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(min(replay_ms(net, x), replay_ms(compiled, x)))


if __name__ == "__main__":
    main(*sys.argv[1:])
