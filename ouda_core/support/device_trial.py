"""A trial of a device before `auto` takes it.

What Apple's mps can do depends on the versions of torch and macOS, and a virtual Mac may report one that
cannot be used at all.
"""

from functools import cache

import torch
from torch import nn


@cache
def runs_the_defaults(device: torch.device) -> bool:
    """Whether their less common operations pass there."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            images, eye = torch.ones(2, 1, 4, 4, device=device), torch.eye(3, device=device)
            grid = nn.functional.affine_grid(eye[:2].repeat(2, 1, 1), [*images.shape], align_corners=False)
            views = nn.functional.grid_sample(images, grid, align_corners=False)
            weight = nn.Parameter(torch.ones(1, 1, 1, 1, device=device))
            maps = nn.functional.batch_norm(nn.functional.conv2d(views, weight), None, None, training=True)
            nn.functional.max_pool2d(maps, 2).sum().backward()
            for optimizer in (torch.optim.SGD, torch.optim.Adam):
                optimizer([weight], lr=1.0, fused=True).step()
            labels = torch.linalg.solve_triangular(eye, eye, upper=False).argmax(1)
            eye.clone().index_add_(0, labels, eye).cpu()
            labels.bincount().cpu()
    except (RuntimeError, TypeError):
        return False
    return True
