"""Writes what the installed version stores, as samples/VERSION.zip. Run it once for each release:

python tests/release/make_samples.py VERSION
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import searches
import surface
from cash_core.checkpoints import CheckpointStore


def finish(kind, el):
    steps = 0
    while not el.done:
        searches.step(kind, el)
        steps += 1
    return steps


def interrupt(el, job, score):
    if job.id >= (60 if len(el.result().arms) > 100 else 15):
        raise KeyboardInterrupt


def write():
    facts = {"names": surface.names(), "flags": surface.flags(), "logs": {}, "answers": {}}
    for kind in searches.SEARCHES:
        steps = finish(kind, whole := searches.begin(kind))
        result = whole.result()
        facts["answers"][kind] = [result.best, sorted(result.front or result.top)]
        with searches.begin(kind, journal=f"{kind}.db") as el:
            for _ in range(2 * steps // 3):
                searches.step(kind, el)
            el.ask(2)
            facts["logs"][kind] = el.result().log.select("id", "arm", "seed", "rung").rows()
        if kind in ("learned", "mix", "calibrated", "features"):
            result.envelope.save(f"{kind}.json")
    with searches.begin("learned", journal="kept.db") as el:
        store = CheckpointStore("checkpoints")
        for _ in range(6):
            for job in el.ask(4):
                store.save(job, lambda path, job=job: path.write_text(str(job.fidelity)))
                el.tell(job, searches.train(job))
    for kind in searches.SPACES:
        with searches.begin_space(kind, journal=f"{kind}.db") as el:
            with suppress(KeyboardInterrupt):
                el.run(searches.loop, callbacks=[interrupt])
            facts["logs"][kind] = el.result().log.select("id", "arm", "seed", "rung").rows()
    facts["result"] = [name for name in dir(result) if not name.startswith("_")]
    facts["columns"] = {name: getattr(result, name).columns for name in ("arms", "log", "lost")}
    Path("facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("samples") / sys.argv[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write()
        shutil.make_archive(str(archive), "zip", folder)
