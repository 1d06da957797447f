"""Holds the kernel classifier against hardware counters, on any GPU with PyTorch and Nsight Compute.

    python benchmarks/kernel_names.py [--rounds N] [--save FILE] [-- COMMAND...]

It profiles each distinct kernel of the command once (default: `kernel_workloads.py`), and exits 1 on a wrong name.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cudnnaudit

WANTED = re.compile(r"^(sm__ops_path_tensor_src_(?:fp16|bf16_dst_fp32|tf32_dst_fp32|fp64|int8|fp8))\s", re.M)


def metrics() -> list[str]:
    """The operation counters that this GPU has. Volta and Turing have none, but their pipe counter is exact."""
    offered = subprocess.check_output(["ncu", "--query-metrics"], text=True)
    return [f"{name}.sum" for name in sorted(set(WANTED.findall(offered))) or ["sm__inst_executed_pipe_tensor"]]


def measure(command: list[str]) -> tuple[str, dict[str, str]]:
    """The GPU's name, and each mangled name's verdict by counter."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ncu.csv")
        options = "--csv --page raw --clock-control none --cache-control none --kernel-id :::1"
        names = "--kernel-name-base mangled --print-kernel-base mangled"
        ncu = ["ncu", *options.split(), *names.split(), "--log-file", str(path), "--metrics", ",".join(metrics())]
        subprocess.run([*ncu, *command], check=True)
        report = cudnnaudit.check(path)
    gpu = report.inputs[0].gpu
    return gpu.name if gpu else "?", {k.name: str(k.tensor_cores) for k in report.kernels if k.evidence == "counter"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", default="60")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--save", type=Path, help="write the counters' verdicts here, as TSV")
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    if not shutil.which("ncu"):
        raise SystemExit("ncu is not on the PATH; it comes with the CUDA toolkit")
    workloads = [sys.executable, str(Path(__file__).with_name("kernel_workloads.py")), options.seed, options.rounds]
    gpu, truth = measure(options.command or workloads)
    styles = {"mangled": list(truth)}
    if shutil.which("c++filt"):
        styles["demangled"] = subprocess.check_output(["c++filt"], input="\n".join(truth), text=True).splitlines()
    if options.save:
        rows = {
            (verdict, name) for names in styles.values() for verdict, name in zip(truth.values(), names, strict=True)
        }
        options.save.write_text("tensor_cores\tname\n" + "".join(f"{v}\t{name}\n" for v, name in sorted(rows)))
    print(f"{gpu}: {len(truth)} kernels, {Counter(truth.values())['yes']} on Tensor Cores")
    wrong = 0
    for style, names in styles.items():
        tally: Counter[str] = Counter()
        for verdict, name in zip(truth.values(), names, strict=True):
            said = cudnnaudit.classify_kernel(name).tensor_cores
            if said == verdict:
                outcome = "right"
            elif said == "unknown":
                outcome = "unknown"
            else:
                outcome = "wrong"
            tally[outcome] += 1
            if outcome != "right":
                print(f"  {outcome} (counters say {verdict}): {name[:160]}")
        print(f"{style}: {tally['right']} right, {tally['unknown']} unknown, {tally['wrong']} wrong")
        wrong += tally["wrong"]
    return 1 if wrong or not truth else 0


if __name__ == "__main__":
    sys.exit(main())
