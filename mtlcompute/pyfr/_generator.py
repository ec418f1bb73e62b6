"""The loop around the body of a two-dimensional PyFR kernel, for a CPU.

On a GPU each thread takes one element and loops over some of its points. No compiler vectorises
that across threads, as the loop is innermost and the index has a division in it. Here a thread
takes one point of 32 neighbouring elements, whose values lie side by side.
"""

from pyfr.backends.metal.generator import MetalKernelGenerator


class CpuGenerator(MetalKernelGenerator):
    block2d = (1, 1, 1)

    def _render_body_preamble(self, body: str) -> tuple[str, str]:
        return self._render_body(body), ""  # the cache does the work of threadgroup memory

    def render(self) -> str:
        if self.ndim == 1:
            return str(super().render())
        self.preamble = ""  # drops the GPU's loop, and the argument that it needs
        return f"""
{self._render_spec()}
{{
    const ixdtype_t _block = _tpig.x, _y = _tpig.y;
    const ixdtype_t _lanes = min(_nx - _block * SOA_SZ, ixdtype_t(SOA_SZ));
#define X_IDX (_block * SOA_SZ + _lane)
#define X_IDX_AOSOA(v, nv) ((_block * (nv) + (v)) * SOA_SZ + _lane)
#define BCAST_BLK(r, c, ld) c
    for (ixdtype_t _lane = 0; _lane < _lanes; _lane++) {{
{self.body}
    }}
}}
"""
