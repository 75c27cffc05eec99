"""What the releases' user docs showed still works. Names may be added, and none may go."""

import inspect
import json

import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.cli import main
from deltalab.cli.dispatch import _parser

PARAMETERS = {
    dl.Assumptions: "sample_rate reserved_ram reserved_flash volts battery_mah low_ua_per_mhz "
    "high_ua_per_mhz sleep_ua wait_states",
    dl.carry_state: "model",
    dl.check_parity: "plan signal core compiler",
    dl.devices: "extra",
    dl.export: "plan folder name self_test check",
    dl.judge: "measurement device assumptions",
    dl.load: "source time_axis frame_size name",
    dl.make_plan: "model stride ram_budget variant",
    dl.measure: "model stride ram_budget variant core compiler",
    dl.measure_cmsis: "model library include core flags",
    dl.plan_front: "model stride",
    dl.quantise: "values model",
    dl.read_recording: "path model columns quantised sample_rate allow_clipping",
    dl.recorded_cmsis: "model core",
    dl.report: "model stride ram_budget device assumptions compiler signal",
    dl.run: "plan signal",
    dl.shipped: "name",
    dl.sweep: "model strides variant core compiler",
    dl.time_function: "elf function arguments core limit",
    dl.workout: "model",
    b.activation: "name",
    b.average_pool: "size stride padding",
    b.build: "layers window frame seed name",
    b.chain: "layers",
    b.concatenate: "branches",
    b.conv: "filters kernel stride dilation padding activation",
    b.crop: "start stop every",
    b.dense: "units activation per_channel",
    b.depthwise: "kernel multiplier stride dilation padding activation",
    b.gate: "layers",
    b.lstm: "units",
    b.max_pool: "size stride padding",
    b.pad: "before after",
    b.residual: "layers",
}
ATTRIBUTES = {
    "Report": "as_dict cmsis compiler measurement parity plan verdict",
    "Model": "frame_size input layers macs metadata name notes output output_size save window",
    "Plan": "bytes_by_layer macs_per_decision ram_bytes stack_bytes state_bytes stride",
    "Parity": "against decisions mismatches ok outputs warnings",
    "Measurement": "by_kind by_layer core cycles flash_bytes hot_loop instructions macs ram_bytes "
    "stack_bytes stride worst_push",
    "Verdict": "assumptions battery_days cycles days device free_flash free_ram load microjoules "
    "ms obstacles problems worst_push_ms",
}
KEYS = {
    str: "model parity_against figures_are core compiler advice.0 layers.0.name cmsis_nn.origin "
    "estimate.device estimate.caveat",
    bool: "parity",
    int: "window stride parity_decisions cycles_per_decision instructions_per_decision "
    "worst_push_cycles macs_per_decision macs_per_window ram_bytes stack_bytes flash_bytes "
    "layers.0.columns layers.0.features layers.0.receptive_field layers.0.shared layers.0.edge "
    "layers.0.whole_window layers.0.computed layers.0.ring_bytes layers.0.macs "
    "layers.0.window_macs estimate.pessimistic_cycles",
    float: "cmsis_nn.cycles_per_window estimate.ms.1 estimate.load.1 estimate.worst_push_ms.1 "
    "estimate.microjoules.1 estimate.battery_days.1",
    list: "parity_warnings estimate.problems",
    dict: "parity_mismatches cycles_by_layer cycles_by_kind",
}
PLANNING = "--time-axis 1 --frame-size 6 --stride 2 --carry-state --ram-budget 9"
LIBRARY = "--time-axis 1 --frame-size 6 --core M0+ --library a --include b --flags=-O2"
COMMANDS = [
    f"report m {PLANNING} --compiler gcc --json --profile --device d --sample-rate 9 "
    "--reserved-ram 9 --reserved-flash 9",
    f"run m r {PLANNING} --columns a,b",
    f"export m {PLANNING} --out o --name n",
    f"bench m n {LIBRARY} --stride 1 --stride 2 --ram-budget 9 --compiler gcc",
    f"cmsis m {LIBRARY} --json",
]
DEVICES = """[mine]
core = "M4"
mhz = 64
sram_kb = 64
flash_kb = 256
wait_states = 2
run_ua_per_mhz = 300
sleep_ua = 1
source = "a data sheet"
"""
SMALL = b.build([b.conv(4, 3), b.lstm(4), b.flatten(), b.dense(2)], window=32, frame=3)


@pytest.fixture(scope="module")
def report():
    return dl.report(dl.shipped(), 4)


def test_parameters_keep_their_names_and_places_and_new_ones_are_optional():
    for function, names in PARAMETERS.items():
        parameters = list(inspect.signature(function).parameters.values())
        count = len(names.split())
        assert [parameter.name for parameter in parameters[:count]] == names.split()
        assert all(new.default is not new.empty for new in parameters[count:]), function


def test_results_keep_their_attributes(report):
    parts = report.plan, report.plan.model, report.parity, report.measurement, report.verdict
    for value in (report, *parts):
        names = ATTRIBUTES[type(value).__name__].split()
        assert [name for name in names if not hasattr(value, name)] == []


def test_the_json_keeps_its_keys_and_types(report):
    printed = json.loads(json.dumps(report.as_dict()))
    for kind, paths in KEYS.items():
        for path in paths.split():
            value = printed
            for key in path.split("."):
                value = value[int(key) if key.isdecimal() else key]
            assert type(value) is kind, path
    assumed = printed["estimate"]["assumptions"]
    assert all(assumed[name] >= 0 for name in PARAMETERS[dl.Assumptions].split())


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_commands_keep_their_options(line):
    assert _parser().parse_args(line.split()).frame_size == 6


def test_an_old_list_of_devices(report, tmp_path):
    (tmp_path / "devices.toml").write_text(DEVICES)
    assumed = dl.judge(
        report.measurement, dl.devices(tmp_path / "devices.toml")["mine"]
    ).assumptions
    assert (assumed.volts, assumed.low_ua_per_mhz, assumed.wait_states) == (1.8, 300, 2)


def test_an_old_export_is_replaced(tmp_path):
    titles = {
        "model.h": "model: a decision on the last 128 samples, at stride 1.",
        "model.c": "model: a decision on the last 128 samples, at stride 1.",
        "model_dsp.S": "The DSP kernels of model.c.",
        "model_kernels.h": "The kernels of model.c.",
        "model_weights.h": "The constants of model.c.",
    }
    for name, title in titles.items():
        mark = " * Written by deltalab; a new export replaces this file."
        (tmp_path / name).write_text(f"/* {title}\n{mark}\n */ earlier_export\n")
    assert main(["export", "watch_valid", "--out", str(tmp_path), "--no-check"]) == 0
    assert not any("earlier_export" in path.read_text() for path in tmp_path.iterdir())


def test_the_builder_writes_the_same_file():
    assert SMALL.digest == "f5be45c16845ff28e5679aeff215235ecfff4f404526c5412a8746f2baa059d5"
