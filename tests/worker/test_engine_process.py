from unskew_worker.engine_process import EngineProcess
from unskew_worker.messages import Task


def test_an_abandoned_task_cannot_answer_for_the_next_one(tmp_path):
    engine = EngineProcess()
    try:
        for name in ("abandoned", "wanted"):
            (tmp_path / name).write_text(f"{name},n\nx,1\n")
            request = {"spec": {}}
            engine.send(Task(kind="read", request=request, scratch=tmp_path, data=tmp_path / name))
        while (reply := engine.receive(timeout=90)).type == "progress":
            pass
    finally:
        engine.stop()
    assert reply.body["columns"][0]["name"] == "wanted"
