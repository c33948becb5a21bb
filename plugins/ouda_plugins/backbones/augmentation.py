"""Random views of a batch. Each image gets its own warp, all in one call."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def warp_glyphs(images: Tensor) -> Tensor:
    """Rotate, shear, stretch and shift small images. Never mirrors: that would change a character."""

    def spread(limit: float, *shape: int) -> Tensor:
        return limit * (2 * torch.rand(len(images), *shape, device=images.device) - 1)

    angle, shear = spread(math.radians(15)), spread(0.2)
    zoom = (spread(0.3, 1) + spread(0.15, 2) + 0.1).exp()
    cos, sin = angle.cos(), angle.sin()
    linear = (
        torch.stack([cos, shear * cos - sin, sin, shear * sin + cos], 1).view(-1, 2, 2) * zoom[:, :, None]
    )
    return _resample(images, torch.cat([linear, spread(0.15, 2, 1)], 2), repeat_edge=False)


def crop_and_mirror(images: Tensor) -> Tensor:
    """A random crop of 70–100% of each side, mirrored half of the time."""
    count, device = len(images), images.device
    side = 0.7 + 0.3 * torch.rand(count, 2, device=device)
    shift = (1 - side) * (2 * torch.rand(count, 2, device=device) - 1)
    side[:, 0] *= 2 * torch.randint(2, (count,), device=device) - 1
    return _resample(images, torch.cat([torch.diag_embed(side), shift[:, :, None]], 2), repeat_edge=True)


def _resample(images: Tensor, transforms: Tensor, *, repeat_edge: bool) -> Tensor:
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    if repeat_edge:
        # The same as `padding_mode="border"`, which Apple's mps has only in recent versions of torch.
        outermost = 1 - 1 / grid.new_tensor([images.shape[3], images.shape[2]])
        grid = grid.clamp(-outermost, outermost)
    warped = functional.grid_sample(images, grid, align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)
