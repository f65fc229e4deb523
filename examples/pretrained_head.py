"""Four agents train a head on a pretrained image model, and learn which of their sources to trust.

Each has digits from three sources: one is right, one often guesses, and one confuses pairs of
digits. It needs scikit-learn and `transformers`, which downloads DINOv2 (Oquab et al., 2023).
"""

import bilevel
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate
from transformers import AutoModel

AGENTS, SOURCES = 4, ["right", "guessing", "confused"]
Rows = dict[str, Tensor]

torch.manual_seed(0)
pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
backbone = AutoModel.from_pretrained("facebook/dinov2-small").eval()


def embed(rows: Tensor) -> Tensor:
    images = interpolate(rows.float().reshape(-1, 1, 8, 8) / 4 - 2, 56, mode="bicubic")
    return backbone(images.expand(-1, 3, -1, -1)).last_hidden_state.mean(1)


# The backbone is frozen, so each agent would embed its own images once.
with torch.no_grad():
    features = torch.cat([embed(rows) for rows in pixels.split(128)])
features = (features - features.mean(0)) / features.std() / features.shape[1] ** 0.5
noisy, trusted, test = torch.randperm(len(digits)).tensor_split([1_200, 1_400])


def from_sources(rows: Tensor) -> Rows:
    source, labels = torch.arange(len(rows)) % len(SOURCES), digits[rows]
    guesses = (source == 1) & (torch.rand(len(rows)) < 0.8)
    labels = torch.where(guesses, torch.randint(10, [len(rows)]), labels)
    labels = torch.where(source == 2, labels ^ 1, labels)
    return {"features": features[rows], "labels": labels, "source": source}


def inner(x: Rows, head: nn.Linear, rows: Rows) -> Tensor:
    losses = cross_entropy(head(rows["features"]), rows["labels"], reduction="none")
    ridge = x["decay"].exp() * sum(weights.square().sum() for weights in head.parameters())
    return (x["sources"].softmax(0)[rows["source"]] * losses).mean() + ridge


def outer(x: Rows, head: nn.Linear, rows: Rows) -> Tensor:
    return cross_entropy(head(rows["features"]), rows["labels"])


def score(x: Rows, head: nn.Linear) -> Rows:
    weights = dict(zip(SOURCES, x["sources"].softmax(0), strict=True))
    return {
        "test_accuracy": (head(features[test]).argmax(1) == digits[test]).float().mean()
    } | weights


def problem(bounds: tuple[Rows, Rows]) -> bilevel.Problem:
    return bilevel.torch.Problem(
        outer=outer,
        inner=inner,
        x={"sources": torch.zeros(len(SOURCES)), "decay": torch.tensor(-8.0)},
        y=nn.Linear(features.shape[1], 10),
        train=[from_sources(rows) for rows in noisy.chunk(AGENTS)],
        validation=[
            {"features": features[rows], "labels": digits[rows]} for rows in trusted.chunk(AGENTS)
        ],
        bounds=bounds,
        score=score,
    )


for title, reach in ("sources alike", 0), ("sources tuned", 5):
    bounds = {"sources": -reach, "decay": -14}, {"sources": reach, "decay": 0}
    summary = bilevel.solve(problem(bounds), rounds=3_000).summary
    weights = ", ".join(f"{name} {summary[name]:.3f}" for name in SOURCES)
    print(f"{title}: test accuracy {summary['test_accuracy']:.1%}, with the weights {weights}")
