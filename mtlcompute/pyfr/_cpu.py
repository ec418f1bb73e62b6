"""Other loops around the bodies of PyFR's kernels, so that they vectorise on a CPU.

PyFR stores the values of 32 neighbouring elements side by side. On a GPU each thread takes one
element, and finds it by a division, which stops a compiler from vectorising across threads. Here
a thread loops over all 32.
"""

import re

from pyfr.backends.metal.generator import MetalKernelGenerator

GROUP = (4, 1, 1)


class Generator(MetalKernelGenerator):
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


def loop_in_axnpby(source: str) -> str:
    """The padding after the last element is summed too, which does no harm."""
    start = """ixdtype_t j = ji.x * SOA_SZ,
#undef SOA_IX
#define SOA_IX(j, v, nv) ((j) * (nv) + (v) * SOA_SZ + lane)
"""
    loop = "for (ixdtype_t lane = 0; lane < SOA_SZ; lane++)"
    source = source.replace("ixdtype_t j = ji.x,", start)
    return re.sub(r"if \(j < ncolb.*\)", rf"\g<0> {loop}", source)
