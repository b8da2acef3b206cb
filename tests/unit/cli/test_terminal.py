"""The output of `dissensus run`: from log records in process, and from real Snakemake runs."""

import io
import logging
import os
import re
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from snakemake.cli import get_argument_parser
from snakemake_interface_logger_plugins.common import LogEvent

from dissensus.cli import main
from dissensus.cli.diagnostics import suggest_flags_on_error
from dissensus.cli.terminal.display import Display
from dissensus.cli.terminal.launch import NATIVE_OUTPUT_OPTIONS, get_target_rules
from dissensus.cli.terminal.monitor import Monitor
from dissensus.errors import UserError
from dissensus.io.paths import get_failure_path
from dissensus.registries.layouts import LAYOUTS, LayoutSpec
from dissensus.training.progress import Progress, parse_progress_line
from dissensus.workflow import messages
from helpers import EXAMPLE
from helpers.killing import wait_until
from helpers.processes import DISSENSUS
from helpers.workflow import run_command

# The shape of the default example's verdict.
VERDICT = "\n".join(
    [
        "## example (synthetic)\n",
        "- With minilm, ensemble is worse than majority_vote.",
        "- With minilm, multi_perspective is better than majority_vote.\n",
        "Calibrated test scores.\n",
        *(f"| row {index} |" for index in range(8)),
        "",
    ]
)
REPORT_RULES = {"score_tables", "build_report"}


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


class FakeScheduler:
    """Sends Snakemake's records to a `Monitor` and writes job logs, on a simulated clock."""

    def __init__(self, directory, counts, stream=None):
        self.directory, self.stream, self.now = directory, stream or io.StringIO(), 1000.0
        self.monitor = Monitor(directory, Display(self.stream, self.stream))
        (directory / "tables").mkdir()
        (directory / "tables/verdict.md").write_text(VERDICT)
        self.send_record(event=LogEvent.RUN_INFO, stats=counts | {"total": sum(counts.values())})

    def send_record(self, message="", level=logging.INFO, **fields):
        fields |= {"msg": message, "levelno": level, "created": self.now}
        self.monitor.handle_record(logging.makeLogRecord(fields))

    def start_job(self, job_id, rule, **wildcards):
        logs = [str(self.directory / f"{job_id}.log")]
        self.send_record(
            event=LogEvent.JOB_INFO, jobid=job_id, rule_name=rule, wildcards=wildcards, log=logs
        )

    def write_log(self, job_id, text):
        with (path := self.directory / f"{job_id}.log").open("a") as log:
            log.write(text)
        os.utime(path, (self.now, self.now))

    def finish_job(self, job_id):
        self.send_record(event=LogEvent.JOB_FINISHED, job_id=job_id)

    def fail_job(self, job_id, message=None):
        self.send_record(
            event=LogEvent.JOB_ERROR, jobid=job_id, rule_msg=message, log=[f"{job_id}.log"]
        )

    def advance_clock(self, seconds):
        self.now += seconds
        self.monitor.refresh_progress(self.now)

    def get_output(self):
        return self.stream.getvalue()


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    return FakeTerminal()


@pytest.mark.parametrize("run_count", [9, 300])
def test_output_without_a_terminal_has_at_most_40_lines(tmp_path, run_count):
    counts = {"fine_tune": run_count, "score_tables": 1, "attribute": 1, "build_report": 1}
    scheduler = FakeScheduler(tmp_path, counts)
    for seed in range(run_count):
        scheduler.start_job(seed, "fine_tune", model="minilm", seed=seed)
        for epoch in range(1, 5):
            seconds_left = 80 - 20 * epoch
            line = f"epoch {epoch}: loss 1; {25 * epoch}% done, {seconds_left} s left\n"
            scheduler.write_log(seed, line)
            scheduler.advance_clock(20)
        scheduler.write_log(seed, "Warning: Training ended inside its warm-up.\n")
        scheduler.finish_job(seed)
    for job_id, rule in enumerate(["score_tables", "attribute", "build_report"], run_count):
        assert ("is better than" in scheduler.get_output()) == (rule != "score_tables")
        scheduler.start_job(job_id, rule)
        scheduler.advance_clock(60)
        scheduler.finish_job(job_id)
    scheduler.monitor.write_summary(True, set())

    output = scheduler.get_output()
    assert len(output.splitlines()) <= 34  # the rest is for the controller's opening lines
    progress = r"\d+ of \d+ jobs done, about .+ of training left \| train minilm/\d+: epoch \d"
    assert len(re.findall(progress, output)) >= 6
    assert output.count("Warning: [train minilm/0] Training ended") == 1
    assert f"Warning in {run_count} jobs: Training ended" in output
    assert output.count("| row 0 |") == 1
    assert "is better than" in output.splitlines()[-4]
    assert output.endswith(f"Open {tmp_path / 'report.html'}\n")
    assert "\x1b" not in output


def test_the_verdict_is_not_repeated_when_nothing_follows_it(tmp_path):
    scheduler = FakeScheduler(tmp_path, {"score_tables": 1})
    scheduler.start_job(0, "score_tables")
    scheduler.finish_job(0)
    scheduler.monitor.write_summary(True, {"score_tables"})
    assert scheduler.get_output().endswith(f"\n{VERDICT}\nThe results are in {tmp_path}\n")


def test_a_terminal_shows_each_running_job_and_the_time_left(tmp_path, terminal):
    scheduler = FakeScheduler(tmp_path, {"fine_tune": 5}, terminal)
    scheduler.start_job(0, "fine_tune", seed=0)
    scheduler.write_log(0, "The outputs are current\n")
    scheduler.finish_job(0)  # at once, which must not shorten the estimate
    for seed in (1, 2):
        scheduler.start_job(seed, "fine_tune", seed=seed)
        scheduler.write_log(seed, "")
    scheduler.advance_clock(0)
    for seed in (1, 2):
        scheduler.write_log(seed, f"epoch {seed}: loss 0.5; 50% done, 2 min left\nepoch 9: lo")
    scheduler.advance_clock(120)
    output = scheduler.get_output()
    # Two jobs at a time: 2 minutes for the running pair, and 4 for the pending pair.
    assert "1 of 5 jobs done, about 6 min of training left" in output
    assert "train 1: epoch 1, 50%" in output and "train 2: epoch 2, 50%" in output


def test_text_from_jobs_is_not_interpreted(tmp_path, terminal):
    scheduler = FakeScheduler(tmp_path, {"describe": 1}, terminal)
    scheduler.start_job(0, "describe", dataset="[bold]x")
    scheduler.write_log(0, "Warning: [/red] \x1b]0;title\x07\n  id 7\nRead [/b] :smile: \x1b[2J\n")
    scheduler.advance_clock(1)
    output = scheduler.get_output()
    assert "Warning: [describe [bold]x] [/red] \\x1b]0;title\\x07\n  id 7\n" in output
    assert "describe [bold]x: Read [/b] :smile: \\x1b[2J" in output


def test_the_previous_log_of_a_queued_job_is_ignored(tmp_path, terminal):
    scheduler = FakeScheduler(tmp_path, {"fine_tune": 1}, terminal)
    scheduler.write_log(0, "Warning: old\nepoch 7: loss 1; 90% done, 5 s left\n")
    scheduler.advance_clock(100)
    scheduler.start_job(0, "fine_tune")
    scheduler.advance_clock(1)
    assert "0 of 1 jobs done" in scheduler.get_output()
    assert not re.search("old|epoch 7", scheduler.get_output().replace(str(tmp_path), ""))


def test_failure_notices_are_bounded_and_a_retry_clears_the_failure(tmp_path, terminal):
    scheduler = FakeScheduler(tmp_path, {"fine_tune": 20}, terminal)
    for job_id in range(20):
        scheduler.start_job(job_id, "fine_tune", seed=job_id)
        scheduler.fail_job(job_id, "SLURM status is: 'TIMEOUT'.")
    scheduler.start_job(0, "fine_tune", seed=0)
    scheduler.advance_clock(1)
    output = scheduler.get_output()
    assert "Failed: train 0. SLURM status is: 'TIMEOUT'. See 0.log\n" in output
    assert (output.count("Failed: "), output.count("Retrying: train 0.")) == (3, 1)
    assert "0 of 20 jobs done, 19 failed" in output


def test_scheduler_errors_appear_once_and_only_bugs_keep_their_traceback(tmp_path):
    scheduler = FakeScheduler(tmp_path, {})
    frame = '\n  File "Snakefile", line 3, in f'
    for message in [
        "LockException:\nError: Directory cannot be locked.",
        "LockException:\nError: Directory cannot be locked.",
        f'MissingInputException in rule a in file "S", line 1:\nMissing input files{frame}',
        "WorkflowError:\nAt least one job did not complete successfully.",
        f"KeyError in file S:\n'key'{frame}",
    ]:
        scheduler.send_record(message, logging.ERROR, event=LogEvent.ERROR)
    assert scheduler.get_output().partition("\n")[2] == (
        "Error: Directory cannot be locked.\nError: Missing input files\n"
        f"KeyError in file S:\n'key'{frame}\n"
    )


def test_progress_lines_are_parsed_as_they_are_logged(caplog, monkeypatch):
    logger = logging.getLogger("dissensus.training.progress")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, logger.name)
    for elapsed in (10, 200, 3600):
        progress = Progress(4)
        progress.start_time -= elapsed
        progress.count_step()
        progress.log_progress("a; b, epoch 1: loss 0.5")
        line = parse_progress_line(caplog.messages[-1])
        assert (line.message, line.fraction) == ("a; b, epoch 1: loss 0.5", 0.25)
        assert line.seconds_left == pytest.approx(3 * elapsed, rel=0.1)


def test_the_failure_message_groups_causes_and_names_the_outdated_report(tmp_path):
    logs = [tmp_path / f"{index}.log" for index in range(5)]
    for log in logs:
        log.write_text("epoch 1\n")
        get_failure_path(log).write_text("Training diverged.")
    get_failure_path(logs[3]).write_text("The disk is full.")
    os.utime(logs[4], (1, 1))
    outdated = [Path("results/tables/metrics.outdated.csv"), Path("results/report.outdated.html")]
    message = messages.format_failure_message(logs, 2, outdated)
    assert message.count("Training diverged") == message.count("The disk is full") == 1
    assert f"(in {logs[0]} and 2 more)" in message
    assert "kept as results/report.outdated.html and 1 more" in message
    assert "outdated" not in messages.format_failure_message([], 2, [])


def test_report_rules_are_current_only_after_targets_that_include_them():
    parser = get_argument_parser()
    for arguments in ([], ["report"], ["data", "results/report.html"]):
        assert get_target_rules(parser.parse_args(arguments)) >= REPORT_RULES
    for arguments, rule in product((["train"], ["data"], ["--until", "score"]), REPORT_RULES):
        assert rule not in get_target_rules(parser.parse_args(arguments))
    assert set(NATIVE_OUTPUT_OPTIONS) <= vars(parser.parse_args([])).keys()


def run_dissensus(directory, *arguments, fails=False):
    output = run_command([DISSENSUS, "run", *arguments], directory, fails)
    assert "Traceback" not in output
    return output


def write_study(directory, **dataset):
    columns = {"layout": "long", "text": "message", "label": "label", "annotator": "annotator"}
    entry = {"source": str(EXAMPLE / "synthetic_votes.csv")} | columns | dataset
    study = {"study": {"datasets": ["mine"]}, "datasets": {"mine": entry}}
    (directory / "study.yaml").write_text(str(study))


def test_a_finished_study_has_nothing_to_do_and_names_its_report(special_character_study):
    output = run_dissensus(special_character_study, "report")
    assert output.startswith("Using study.yaml\nNothing to do")
    assert (special_character_study / "results/tables/verdict.md").read_text() in output
    assert output.endswith(f"Open {special_character_study / 'results/report.html'}\n")


def test_a_run_prints_the_controllers_lines_and_its_result_once(tmp_path):
    write_study(tmp_path)
    target, config = "results/data/mine/items.parquet", "keep_weights={modes: [ensemble]}"
    lines = run_dissensus(tmp_path, target, "--config", config).splitlines()
    expected = ["Using study", "Jobs to run: 1.", "Nothing will be explained", "The results are in"]
    assert len(lines) == len(expected) and all(map(str.startswith, lines, expected)), lines


def test_a_failed_job_reports_its_cause_once(tmp_path):
    write_study(tmp_path, text="no_such_column")
    output = run_dissensus(tmp_path, "data", fails=True)
    assert output.count("Error") == output.count("no_such_column") == 1
    assert "Failed: disaggregate mine. See results/logs/disaggregate/mine.log\n" in output
    assert output.endswith("Run the same command to resume.\n")


@pytest.mark.parametrize(
    ("arguments", "existing_path", "message"),
    [
        (["--config", "device=abacus"], "notes.txt", "unknown value 'abacus'"),
        (["no_such_target"], "notes.txt", "Error: No rule to produce no_such_target"),
        (["data"], ".snakemake/locks/0.output.lock", "Error: Directory cannot be locked"),
        (["data"], "results/tables/audit.md", "results/tables/audit.md"),
    ],
)
def test_an_error_before_any_job_is_reported_once(tmp_path, arguments, existing_path, message):
    (path := tmp_path / existing_path).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("results/data/example/items.parquet\n")
    output = run_dissensus(tmp_path, *arguments, fails=True)
    assert output.startswith("Error: ") and output.count(message) == 1


def test_ctrl_c_exits_with_130_and_prints_resume_hint(tmp_path):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [DISSENSUS, "run", "data"]
    # A test run that a shell started in the background would pass on its ignored SIGINT.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, process_group=0, **options) as process:
        try:
            wait_until((tmp_path / "results/logs/disaggregate/example.log").exists, 60)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        stdout, stderr = process.communicate()
    assert process.returncode == 130, stdout + stderr
    assert stderr.count("Interrupted.") == stdout.count("Run the same command") == 1
    assert "Traceback" not in stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["data", "-np"], "rule disaggregate:"),
        (["--rulegraph", "mermaid-js"], "flowchart"),
        (["--unlock"], "Unlocked"),
        (["--summary"], "results/report.html"),
        (["--list"], "score_tables"),
    ],
)
def test_informational_modes_print_snakemakes_output(tmp_path, arguments, expected):
    output = run_dissensus(tmp_path, *arguments)
    assert expected in output
    assert "The results are in" not in output


def test_help_imports_no_heavy_library():
    program = "import sys, dissensus.cli as c; c.build_parser().format_help(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "dissensus.cli" in modules
    assert not {"snakemake", "rich", "pydantic", "pandas", "numpy", "torch"} & set(modules)


def test_init_help_lists_registered_layouts(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "500")
    monkeypatch.setitem(LAYOUTS, "toy", LayoutSpec("toy", "100% synthetic", read="toy:read"))
    with pytest.raises(SystemExit):
        main(["init", "--help"])
    assert "toy: 100% synthetic" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("config_keys", "expected_hint"),
    [
        (("quotes", "not_votes", "id"), "\nHere, pass --id or --not-votes or --no-quotes."),
        (("traits",), ""),
        ((), ""),
    ],
)
def test_flag_hint_depends_on_config_keys_and_not_on_the_message(config_keys, expected_hint):
    with pytest.raises(UserError) as error_info, suggest_flags_on_error():
        raise UserError("Check `text`.", config_keys=config_keys)
    assert str(error_info.value) == "Check `text`." + expected_hint
