"""The README's animation of learning `shooter`: `python -m benchmarks.animation FILE.gif`."""

import itertools
import sys
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from PIL import Image, ImageDraw

from benchmarks.evaluation import EVALUATION_SEEDS, Trainer
from benchmarks.games import shooter
from benchmarks.games.base import polar_to_vector
from benchmarks.harness import FIRST_SEED, create_agent_for_env

CHECKPOINT_STEPS = (1_000, 10_000, 30_000)
FRAME_COUNT, FRAME_MILLISECONDS = 240, 60
PANEL_SIZE, CAPTION_HEIGHT, SUPERSAMPLING = 260, 40, 2
BACKGROUND, FLOOR, TEXT = "#14181f", "#232a36", "#e8ecf2"
PLAYER, ENEMY, CRATE, SHOT = "#5ab0ff", "#ff6b5e", "#7bd88f", "#ffd866"


def draw_game(game: shooter.Shooter, caption: str) -> Image.Image:
    size, margin = PANEL_SIZE * SUPERSAMPLING, CAPTION_HEIGHT * SUPERSAMPLING
    image = Image.new("RGB", (size, size + margin), BACKGROUND)
    canvas, pixels_per_meter = ImageDraw.Draw(image), size / (2 * shooter.ARENA_RADIUS + 3)

    def to_pixels(point: complex) -> tuple[float, float]:
        offset = point * pixels_per_meter
        return size / 2 + offset.real, margin + size / 2 - offset.imag

    def draw_circle(center: complex, radius: float, **style: Any) -> None:
        canvas.circle(to_pixels(center), radius * pixels_per_meter, **style)

    def draw_ray(length: float, **style: Any) -> None:
        end = game.player + polar_to_vector(game.heading, length)
        canvas.line([to_pixels(game.player), to_pixels(end)], **style)

    draw_circle(0j, shooter.ARENA_RADIUS + 1, fill=FLOOR)
    draw_circle(game.crate, 0.9, outline=CRATE, width=5)
    if game.gun_cooldown == shooter.GUN_COOLDOWN:
        draw_ray(shooter.GUN_RANGE, fill=SHOT, width=3)
    if game.shockwave_cooldown >= shooter.SHOCKWAVE_COOLDOWN - 1:
        draw_circle(game.player, shooter.SHOCKWAVE_RADIUS, outline=PLAYER, width=3)
    for enemy in game.enemies:
        draw_circle(enemy.position, 0.4 + 0.3 * enemy.health, fill=ENEMY)
    draw_circle(game.player, 1, fill=PLAYER)
    draw_ray(2.2, fill=PLAYER, width=6)
    canvas.text((size / 2, 8), caption, TEXT, anchor="ma", align="center", font_size=28)
    return image.reduce(SUPERSAMPLING)


def generate_panels(agent: Any, step_count: int) -> Iterator[Image.Image]:
    """Play the frozen policy on the evaluation starts, and yield a picture of each step."""
    game = shooter.Shooter()
    for seed in EVALUATION_SEEDS:
        (obs, _), score, terminated, truncated = game.reset(seed=seed), 0.0, False, False
        while not (terminated or truncated):
            yield draw_game(game, f"After {step_count:,} steps\nScore {score:.0f}")
            obs, reward, terminated, truncated, _ = game.step(agent.act(obs))
            score += reward


def main(path: str) -> None:
    env = shooter.Shooter()
    agent, columns = create_agent_for_env(env, FIRST_SEED), []
    trainer = Trainer(env, agent, FIRST_SEED)
    for step_count in CHECKPOINT_STEPS:
        trainer.train_until(step_count)
        columns.append(generate_panels(deepcopy(agent), step_count))
    frames = []
    for panels in itertools.islice(zip(*columns, strict=False), FRAME_COUNT):
        frame = Image.new("RGB", (PANEL_SIZE * len(panels), panels[0].height))
        for index, panel in enumerate(panels):
            frame.paste(panel, (index * PANEL_SIZE, 0))
        frames.append(frame)
    palette = frames[FRAME_COUNT // 2].quantize(32, Image.Quantize.MAXCOVERAGE)
    first, *others = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    first.save(path, save_all=True, append_images=others, duration=FRAME_MILLISECONDS, loop=0)


if __name__ == "__main__":
    main(sys.argv[1])
