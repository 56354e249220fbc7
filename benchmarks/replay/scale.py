"""Time and peak memory of replaying shuffled logs, and the speed of the join alone.

python -m benchmarks.replay.scale

The logs are synthetic: 862 items, 96 features, 12 slots, all within one join window.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
import numpy as np

from stream import events
from stream.core.join import Events, MatchSettings, hold, match
from stream.world import browse, reference_world

SLOTS, VISIBLE, FILES, CHUNK = 12, 3, 8, 10_000
START = 1_767_225_600


def write_log(folder: Path, carousels: int, features: bool, control_share: float) -> list[Path]:
    """Events go to a random file at random times, so a click is seldom near its impression."""
    rng, world = np.random.default_rng(0), reference_world()
    items, encode = len(world.item_ids), msgspec.json.Encoder().encode
    known = [
        msgspec.Raw(encode(row)) for row in world.users.features.astype(float).round(5).tolist()
    ]
    paths = [folder / f"{number}.jsonl" for number in range(FILES)]
    for path in paths:
        path.write_bytes(b"")
    for first in range(0, carousels, CHUNK):
        count = min(CHUNK, carousels - first)
        users = rng.integers(len(known), size=count)
        lists = np.argpartition(rng.random((count, items), np.float32), range(SLOTS))[:, :SLOTS]
        clicks = browse("swipe", world.chances(users, lists), VISIBLE, rng)
        times, lines = (START + 500 * rng.random(count)).tolist(), []
        for user, shown, clicked, when in zip(users, lists.astype(str), clicks, times, strict=True):
            ids = {"request_id": rng.bytes(12).hex(), "timestamp": when}
            impression = {
                "type": "impression",
                **ids,
                "user_id": str(user),
                "items": shown.tolist(),
            }
            if features:
                impression["features"] = known[user]
            if rng.random() < control_share:
                impression["propensities"] = [1 / items] * SLOTS
            lines.append(encode(impression))
            lines += [
                encode({"type": "click", **ids, "item_id": i}) for i in shown[clicked].tolist()
            ]
        for path, part in zip(
            paths, np.array_split(rng.permutation(len(lines)), FILES), strict=True
        ):
            with path.open("ab") as file:
                file.writelines(lines[at] + b"\n" for at in part)
    return paths


def replay(paths: list[Path], *flags: str) -> tuple[dict, float, float]:
    """The command's result, CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "stream", "replay", *map(str, paths), "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return json.loads(output), usage.ru_utime + usage.ru_stime, kilobytes / 1024


def join_alone(carousels: int) -> float:
    """Events a CPU-second, from JSON bytes to observations, with a third of carousels clicked."""
    items = [str(item) for item in range(SLOTS)]
    shown = [events.encode(events.Impression(str(n), items)) for n in range(carousels)]
    clicks = {n: events.encode(events.Click(str(n), "4")) for n in range(0, carousels, 3)}
    rules, began = MatchSettings(600, VISIBLE, 86400), time.process_time()
    for number, message in enumerate(shown):
        held, now = Events(), number / 100
        if number in clicks:
            held.add(hold(events.decode(clicks[number], events.Click), now, now, number))
        held.add(hold(events.decode(message, events.Impression), now, now, number))
        match(held, rules)
    return (len(shown) + len(clicks)) / (time.process_time() - began)


@click.command()
@click.option("--carousels", default=1_000_000, show_default=True)
@click.option("--control-share", default=0.1, show_default=True, help="Lists with propensities.")
def main(carousels: int, control_share: float) -> None:
    print("| carousels | policy | CPU seconds | peak MB |\n|---|---|---|---|")
    # Another process writes the logs, as a child's peak memory starts from its parent's.
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        for count in (carousels // 10, carousels):
            paths = writer.submit(write_log, Path(folder), count, True, control_share).result()
            for flags in ((), ("--policy", "logistic-ts")):
                result, seconds, megabytes = replay(paths, *flags)
                assert result["impressions"] == count and not result["rejected"]
                policy = flags[1] if flags else "none"
                print(f"| {count:,} | {policy} | {seconds:.1f} | {megabytes:.0f} |", flush=True)
        paths = writer.submit(write_log, Path(folder), carousels // 2, False, 0).result()
        result, seconds, _ = replay(paths)
    rate = (result["impressions"] + result["clicks"]) / seconds
    print(f"\nId-only events a CPU-second, the whole command with no policy: {rate:,.0f}")
    print(f"Id-only events a CPU-second, the join alone: {join_alone(carousels // 2):,.0f}")


if __name__ == "__main__":
    main()
