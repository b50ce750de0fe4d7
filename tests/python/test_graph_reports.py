"""What a task graph says of itself: its plan, its picture and its profile."""

import json
import re

import numpy as np
from graphs.kernels import N, add_to, mix, numbers, total

import tilewright as tw

GPU = "cuda:sm_80+sim"
ODD_NAME = 'a"]; x -> y [label="\\N {0} &lt; é\\'


def mixed_graph(name="u"):
    graph = tw.Graph(GPU)
    graph.bind(name, numbers())
    graph.constant("b", numbers())
    graph.bind("spare", numbers())
    graph.bind("steps", 5)
    with graph.repeat("steps", swap=(name, "v")):
        graph.task(mix, name, "b", 2, out="v", name=f"step {name}")
        graph.task(total, "v", out="sum", target="interp")
    return graph


def test_the_plan_as_text():
    assert re.sub(r"\d+ threads", "some threads", mixed_graph().plan()) == (
        f"""buffers
  u      i32[6]  bound         block 1 on host, block 2 on {GPU}
  b      i32[6]  constant      its array, block 3 on {GPU}
  v      i32[6]  intermediate  block 4 on host, block 5 on {GPU}
  sum    i32[]   result        block 6 on host
  spare  i32[6]  unused
  steps  5       scalar
steps
  upload u to {GPU}: 24 B, once
  upload b to {GPU}: 24 B, once
  repeat 5 times (steps)
    task step u(u, b, 2) -> v on {GPU}
      launch: 1 block of some threads
    download v from {GPU}: 24 B, 5 times
    task total(v) -> sum on interp, after step u
    swap u and v
memory: 52 B on host, 72 B on {GPU}
a first run makes 2 uploads (48 B) and 5 downloads (120 B)
"""
    )


def test_a_device_gets_its_tasks_first_unless_they_must_wait():
    graph = tw.Graph()
    graph.bind("a", numbers())
    graph.bind("b", numbers())
    graph.task(total, "a", out="x", name="reads")
    graph.task(add_to, "b", "a", name="overwrites", target=GPU)
    graph.task(total, "b", out="y", name="free", target=GPU)
    assert re.findall(r"task (\w+).* on \S+?(?:, after (.*))?\n", graph.plan()) == [
        ("free", ""),
        ("reads", ""),
        ("overwrites", "reads"),
    ]


def test_the_plan_shows_each_source_once_on_request():
    graph = tw.Graph()
    graph.bind("a", numbers())
    for number, target in enumerate(["cpu", GPU, GPU, "opencl", "interp"]):
        graph.task(total, "a", out=f"s{number}", target=target)
    assert "source of" not in graph.plan()
    plan = graph.plan(source=True)
    assert re.findall(r"source of \S+ on (\S+)", plan) == ["cpu", GPU, "opencl"]
    assert [word for word in ("define ", "__global__", "__kernel", "work-group") if word not in plan] == []


def test_the_picture_joins_tasks_to_values_and_keeps_names_inert():
    dot = mixed_graph(ODD_NAME).dot()
    label = r'label="((?:[^"\\]|\\.)*)"'
    nodes = dict(re.findall(rf"^(n\d+) \[{label}, .*\];$", dot, re.MULTILINE))
    edges = {
        (nodes[a].split("\\n")[0], nodes[b].split("\\n")[0]) for a, b in re.findall(r"^(n\d+) -> (n\d+)", dot, re.M)
    }
    escaped = r"a\"]; x -> y [label=\"\\N {0} &amp;lt; é" + "\\\\"
    step = f"step {escaped} on {GPU}"
    assert {(escaped, f"upload to {GPU}"), (f"upload to {GPU}", step), (step, "v")} <= edges
    assert {("v", f"download from {GPU}"), (f"download from {GPU}", "total on interp")} <= edges
    assert "x -> y" not in re.sub(label, "", dot)


def test_a_profile_is_a_run_with_counts_a_table_and_a_trace():
    graph = mixed_graph(ODD_NAME)
    profile = graph.profile()
    assert profile.transfers == graph.transfers() == tw.Transfers(2, 5, 8 * N, 20 * N)
    assert [(row.kind, row.name, row.target, row.count, row.bytes) for row in profile.rows] == [
        ("copy", ODD_NAME, "host", 2, 8 * N),
        ("upload", ODD_NAME, GPU, 1, 4 * N),
        ("upload", "b", GPU, 1, 4 * N),
        ("task", f"step {ODD_NAME}", GPU, 5, 0),
        ("download", "v", GPU, 5, 20 * N),
        ("task", "total", "interp", 5, 0),
    ]
    assert 0 < sum(row.seconds for row in profile.rows) <= profile.seconds
    assert str(profile).endswith("in all, with 2 uploads (48 B) and 5 downloads (120 B)\n")
    events = [event for event in json.loads(profile.trace)["traceEvents"] if event["ph"] == "X"]
    assert len(events) == sum(row.count for row in profile.rows)
    assert events[1]["name"] == f"upload {ODD_NAME}"
    assert np.all(np.diff([event["ts"] for event in events]) > 0)
    assert graph.profile().rows[0].kind == "compare"


def test_a_long_trace_is_cut_short_but_the_table_counts_everything():
    graph = tw.Graph()
    graph.bind("a", numbers())
    with graph.repeat(25000):
        graph.task(total, "a", out="sum")
    profile = graph.profile()
    assert profile.rows[0].count == 25000
    assert json.loads(profile.trace)["otherData"] == {"omitted_events": 5000}
