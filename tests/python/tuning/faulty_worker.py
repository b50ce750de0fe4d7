"""Stands between the tuner and a real worker, and adds a fault to the machine code of some candidates."""

import json
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

# The entry of a matmul. `data` holds A, B and C.
ENTRY = """
struct Call { void *parallel_for, *report_index; volatile float** data; };
void real_entry(struct Call*);
void tilewright_entry(struct Call* call) { volatile float *a = call->data[0], *c = call->data[2]; %s }
"""
FAULTS = {
    "crash": "*(volatile int*)0 = 0;",
    "hang": "for (;;) {}",
    "slow": "for (unsigned turn = 0;; ++turn) c[0] = turn;",
    "idle": "",
    "wrong": "real_entry(call); c[2077] += 0.002f;",
    "unset": "float before = c[4095]; real_entry(call); c[4095] = before;",
    "spoils_input": "real_entry(call); a[5] = 0;",
    "strays": "real_entry(call); c[-1] = 1;",
    "strays_zero": "real_entry(call); c[-1] = 0;",
    "drifts": "real_entry(call); call->data[0][2077] += 0.05f;",
}


def with_fault(code, fault):
    (length,) = struct.unpack_from("q", code)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "real.o").write_bytes(code[8 : 8 + length])
        Path(folder, "fault.c").write_text(ENTRY % FAULTS[fault])
        steps = (
            "objcopy --redefine-sym tilewright_entry=real_entry real.o && "
            "cc -c -O1 -fPIC -fno-stack-protector fault.c && ld -r -z noexecstack real.o fault.o -o both.o"
        )
        subprocess.run(steps, shell=True, check=True, cwd=folder)
        both = Path(folder, "both.o").read_bytes()
    return struct.pack("q", len(both)) + both + code[8 + length :]


def next_number():
    """The count outlasts this process, as the tuner starts another after each fault."""
    counter = Path("loads")
    number = int(counter.read_text()) if counter.exists() else 0
    counter.write_text(str(number + 1))
    return number


def carry_requests(faults, worker):
    with open(0, "rb") as tuner:
        while line := tuner.readline():
            verb, *lengths = line.split()
            parts = [tuner.read(int(length)) for length in lengths]
            if verb == b"load" and parts[0] == b"1":
                number = next_number()
                for fault, numbers in faults.items():
                    if number > 0 if numbers == "all" else number in numbers:
                        parts[1] = with_fault(parts[1], fault)
                        Path(f"sent-{fault}").touch()
            worker.stdin.write(b" ".join([verb, *(b"%d" % len(part) for part in parts)]) + b"\n" + b"".join(parts))
            worker.stdin.flush()
    worker.stdin.close()


if __name__ == "__main__":
    real_worker = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE)
    threading.Thread(target=carry_requests, args=(json.loads(sys.argv[1]), real_worker), daemon=True).start()
    sys.exit(real_worker.wait())
