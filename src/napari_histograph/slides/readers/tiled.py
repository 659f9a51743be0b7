"""Slides that are stored as tiles, each decoded once for all the regions that need it."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache, partial

from napari_histograph.slides.slide import GLASS, Level, Pixels, Slide

_CACHE_BYTES = 96 * 2**20
_BAND_ROWS = 4096


class TiledSlide(Slide):
    tile_sizes: list[Level]

    @abstractmethod
    def _tile(self, level: int, row: int, column: int) -> Pixels | None:
        """None where a sparse scan left a tile out, because it held no tissue."""

    def close(self) -> None:
        vars(self).pop("_caches", None)

    @cached_property
    def _caches(self) -> list[Callable[[int, int], Pixels | None]]:
        caches: list[Callable[[int, int], Pixels | None]] = []
        for level, (size, tile) in enumerate(zip(self.levels, self.tile_sizes, strict=True)):
            # Every region of an image in strips needs them whole, so a band of them is kept.
            least = -(-_BAND_ROWS // tile.height) if tile.width in (size.width, size.height) else 4
            capacity = max(_CACHE_BYTES // (3 * tile.width * tile.height), least)
            caches.append(lru_cache(capacity)(partial(self._tile, level)))
        return caches

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        size, tile_at = self.tile_sizes[level], self._caches[level]
        for top in range(y - y % size.height, y + out.shape[0], size.height):
            for left in range(x - x % size.width, x + out.shape[1], size.width):
                tile = tile_at(top // size.height, left // size.width)
                part = out[
                    max(top - y, 0) : top + size.height - y,
                    max(left - x, 0) : left + size.width - x,
                ]
                row, column = max(y - top, 0), max(x - left, 0)
                part[:] = (
                    GLASS
                    if tile is None
                    else tile[row : row + part.shape[0], column : column + part.shape[1]]
                )
