"""The mlflow hook logs to a real `mlflow server`, which this file starts on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
import time

import mlflow
import pytest

from peers import command


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///db",
    ]
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", *arguments],
        cwd=tmp_path_factory.mktemp("mlflow"),
        env=environment,
        start_new_session=True,
    )
    try:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        mlflow.MlflowClient(f"http://127.0.0.1:{port}").search_experiments()
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def only_run(uri, experiment):
    client = mlflow.MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return run, lambda key: [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, key)]


def test_a_resumed_run_stays_one_run_with_each_step_once(uri, recipe, tmp_path):
    recipe["hooks"] = [{"type": "mlflow", "uri": uri, "experiment": "résumé & co", "tags": {"team": "a 'b'"}}]
    command.train(recipe, tmp_path / "run", "--stop-at", "7 steps")
    assert only_run(uri, "résumé & co")[0].info.status == "KILLED"
    command.train(recipe, tmp_path / "run", "train.duration=25 steps")

    run, history = only_run(uri, "résumé & co")
    assert (run.info.status, run.info.run_name) == ("FINISHED", "run")
    assert {"optimizer.lr": "0.02", "train.duration": "20 steps"}.items() <= run.data.params.items()
    assert {"team": "a 'b'", "changed.train.duration": "25 steps"}.items() <= run.data.tags.items()
    assert sorted(history("train/loss")) == [
        (line["step"], line["loss"]) for line in command.metrics(tmp_path / "run", scope="step")
    ]
    assert run.data.metrics["eval/accuracy"] == command.metrics(tmp_path / "run", split="eval")[-1]["accuracy"]

    command.train(recipe, tmp_path / "run", "--fresh")
    assert len(mlflow.MlflowClient(uri).search_runs([run.info.experiment_id])) == 2


def test_a_server_that_was_silent_gets_everything_later_and_credentials_stay_out(uri, recipe, tmp_path, monkeypatch):
    recipe["hooks"] = [{"type": "mlflow", "experiment": "late"}]
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "secret-token")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        command.train(recipe, tmp_path / "run", "--stop-at", "7 steps")
        assert b"Bearer secret-token" in silent.accept()[0].recv(10_000)
    assert "MLflow lacks the end of this run" in (tmp_path / "run" / "train.log").read_text()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.replace("//", "//user:secret-password@"))
    command.train(recipe, tmp_path / "run")
    assert sorted(step for step, _ in only_run(uri, "late")[1]("train/loss")) == list(range(1, 21))
    assert [file for file in (tmp_path / "run").rglob("*") if file.is_file() and b"secret-" in file.read_bytes()] == []


def test_a_run_that_diverges_is_marked_as_failed(uri, recipe, tmp_path):
    recipe["hooks"] = [{"type": "mlflow", "uri": uri, "experiment": "failing"}]
    with pytest.raises(RuntimeError, match="diverged"):
        command.train(recipe, tmp_path / "run", "optimizer.lr=1e30")
    assert only_run(uri, "failing")[0].info.status == "FAILED"
