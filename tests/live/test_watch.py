"""The reflector and the lanes, against an API that answers from a script."""

import time
from queue import SimpleQueue
from threading import Event
from urllib.parse import parse_qs, urlsplit

from labctl.common.errors import ApiError, TargetError
from labctl.live.threads import WriterThreads
from labctl.targets.watch import Changed, Listed, Reach, Reflector


def obj(name, version):
    return {"metadata": {"name": name, "resourceVersion": version}}


class Script(Event):
    """It is its own `stop`, which is set when the answers run out, and is never waited for."""

    def __init__(self, *answers):
        super().__init__()
        self.answers, self.asked = list(answers), []

    def wait(self, timeout=None):
        pass

    def request(self, method, path):
        self.asked.append(("list", parse_qs(urlsplit(path).query).get("continue")))
        return self._next()

    def watch(self, path, silence):
        self.asked.append(("watch", parse_qs(urlsplit(path).query)["resourceVersion"]))
        for event in self._next():
            if isinstance(event, Exception):
                raise event
            yield {"type": event[0], "object": event[1]}

    def _next(self):
        if not self.answers:
            self.set()
        return self.answers.pop(0) if self.answers else []


def test_a_lost_watch_is_resumed_and_an_expired_one_listed_again():
    lost = TargetError("no answer")
    script = Script(
        {"metadata": {"resourceVersion": "5", "continue": "more"}, "items": [obj("a", "1")]},
        {"metadata": {"resourceVersion": "5"}, "items": [obj("b", "2")]},
        [("DELETED", obj("a", "6")), ("BOOKMARK", obj("", "7")), lost],
        [("ERROR", {"code": 410, "message": "too old"})],
        {"metadata": {"resourceVersion": "9"}, "items": None},
    )
    news = []
    Reflector(script, "Node", news.append, script).run()
    assert script.asked == [
        *[("list", None), ("list", ["more"]), ("watch", ["5"]), ("watch", ["7"])],
        *[("list", None), ("watch", ["9"])],
    ]
    assert [type(each) for each in news] == [Listed, Changed, Reach, Listed, Reach]
    assert ([each["metadata"]["name"] for each in news[0].objects], news[1].deleted) == (["a", "b"], True)
    assert (news[2].error, news[3].objects, news[4].error) == (lost, [], None)


def test_a_write_is_sent_until_it_is_answered_and_events_go_last():
    done, reports, opened = [], [], Event()
    faults = [ApiError(403, "forbidden"), TargetError("no answer")]

    def flaky():
        opened.wait(10)
        raise faults.pop()

    lanes = WriterThreads(reports.append, print)
    lanes.send("p", flaky)
    lanes.send("p", lambda: done.append("event"), urgent=False)
    lanes.send("p", lambda: done.append("binding"))
    opened.set()
    lanes.close()
    assert (faults, done) == ([], ["binding", "event"])
    assert [report.text for report in reports] == ["the API refused a write: forbidden"]


def test_writes_keep_to_a_limit():
    times, lanes, began = [], WriterThreads(print, print, qps=50, burst=5), time.monotonic()
    for index in range(15):
        lanes.send(str(index), lambda: times.append(time.monotonic() - began))
    lanes.close()
    assert len(times) == 15 and max(times) >= 0.19


def test_a_thread_that_fails_is_heard_of():
    faults = SimpleQueue()
    WriterThreads(print, faults.put).send("p", lambda: 1 / 0)
    assert isinstance(faults.get(timeout=10), ZeroDivisionError)
