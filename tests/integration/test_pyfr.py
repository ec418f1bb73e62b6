import itertools

import numpy as np
import pyfr_cases as cases
import pyfr_vortex as vortex
import pytest
from gimmik import MetalMatMul

from mtlcompute.pyfr._products import _signed_index

DENSE = {"products": "dense"}  # compiles least


def on(dev, **options):
    return {"backend-mtlcompute": {"device": dev._spec, **options}}


def write_open_box(path, cells):
    elements, faces = cases.mixed_box(cells)
    outside = {"outside": [block for side in faces.values() for block in side]}
    shear = np.eye(len(cells)) + 0.2 * np.tri(len(cells), k=-1)
    vortex.write_mesh(path, elements, outside, lambda corners: corners @ shear / 3)
    return path


def carried_parabola(mesh, ndim, *layers):
    """Density is a moving quadratic, which order 2 holds exactly. Returns the largest error."""
    velocity = dict(zip("uvw", (0.5, -0.25, 0.75)[:ndim], strict=False))
    x, y, z = (f"({axis} - {velocity.get(u, 0)} * t)" for axis, u in zip("xyz", "uvw", strict=True))
    density = f"2 + 0.3 * {x} * {y} - 0.2 * {x} * {x} + 0.4 * {z if ndim == 3 else y}"
    state = {"rho": density, "p": 1, **velocity}
    problem = {
        "solver": {"system": "euler", "order": 2},
        "solver-time-integrator": {"scheme": "rk4", "controller": "none", "dt": 2e-3, "tend": 0.05},
        "soln-ics": state | {"rho": density.replace("* t", "* 0")},
        "soln-bcs-outside": {"type": "sup-in-fa", **state},
    }
    solver = cases.solve(write_open_box(mesh, (3, 2, 2)[:ndim]), problem, *layers)
    points, found = cases.points_and_state(solver)
    rho = eval(density, dict(zip("xyz", points, strict=False), t=0.05))
    energy = 1 / 0.4 + rho * sum(u**2 for u in velocity.values()) / 2
    return solver, np.abs(found - [rho, *(rho * u for u in velocity.values()), energy]).max()


def test_euler_on_every_kind_of_solid_element(dev, tmp_path):
    solver, error = carried_parabola(tmp_path / "box.pyfrm", 3, on(dev, **DENSE))
    assert sorted(solver.system.ele_types) == ["hex", "pri", "pyr", "tet"]
    assert error < 2e-5  # standing still would give 2e-2


@pytest.mark.parametrize("ndim", [2, pytest.param(3, marks=pytest.mark.long)])
def test_navier_stokes_with_walls_and_adaptive_steps(dev, tmp_path, ndim):
    mesh = cases.write_channel(tmp_path / "channel.pyfrm", ndim)
    solver = cases.solve(mesh, cases.SHEAR_WAVE, on(dev, **DENSE))
    points, state = cases.points_and_state(solver)
    assert cases.shear_wave_error(points, state[1] / state[0], 0.5) < 0.01
    assert solver.nrjctsteps > 0  # the first is far too long
    # Once recorded, a step is a replay.
    graphs = solver.backend.queue._graph_for.cache_info()
    assert graphs.misses <= 12 < graphs.hits


def test_navier_stokes_on_hexahedra(dev, tmp_path):
    cells = (3, 8, 3)
    mesh = tmp_path / "box.pyfrm"
    vortex.write_mesh(
        mesh, [vortex.box(cells)], vortex.box_faces(cells), lambda ijk: ijk * np.pi / 4
    )
    fixed = {"scheme": "rk4", "controller": "none", "dt": 0.004}
    changes = {"solver-time-integrator": fixed}
    solver = cases.solve(mesh, cases.SHEAR_WAVE, changes, on(dev, **DENSE))
    points, state = cases.points_and_state(solver)
    assert cases.shear_wave_error(points, state[1] / state[0], 0.5) < 0.01
    weights = np.polynomial.legendre.leggauss(4)[1] / 2
    cubature = np.einsum("i,j,k->ijk", weights, weights, weights).ravel()
    means = np.einsum("p,pve->v", cubature, solver.soln[0]) / np.prod(cells)
    np.testing.assert_allclose(means, [1, 0, 0, 0, 2.5 + cases.SHEAR**2 / 4], atol=5e-6)


@pytest.mark.parametrize("products", ["gimmik", "dense"])
def test_products_of_slices(dev, rng, products):
    backend = cases.make_backend(cases.configure(on(dev, products=products)))
    operator = rng.normal(size=(5, 7)) * (rng.random((5, 7)) < 0.5)
    right, before = rng.normal(size=(9, 3, 70)), rng.normal(size=(8, 3, 70))
    b, out = (backend.matrix(x.shape, x, tags={"align"}) for x in (right, before))
    a = backend.const_matrix(operator, tags={"align"})
    product = backend.kernel("mul", a, b.slice(2, 9), out=out.slice(1, 6), alpha=2.0, beta=0.5)
    assert np.isnan(product.dt) == (products == "gimmik")
    backend.run_kernels([product])
    before[1:6] = 2 * np.einsum("mk,kve->mve", operator, right[2:]) + 0.5 * before[1:6]
    np.testing.assert_allclose(out.get(), before, atol=1e-5)


def test_a_signed_index_leaves_a_product_as_it_was(dev, rng):
    operator, b, before = (rng.normal(size=s).astype("f4") for s in [(5, 7), (7, 70), (5, 70)])
    generator = MetalMatMul(operator, beta=1, n=70, ldb=70, ldc=70)
    for offer in itertools.islice(generator.kernels(operator.dtype), 2):
        source, meta = _signed_index(*offer)
        assert "uint i " in offer[0]
        assert "uint i " not in source
        out = dev.array(before)
        dev.kernel(source)(dev.array(b), out, threads=meta["grid"], group_size=meta["threadgroup"])
        np.testing.assert_allclose(out.numpy(), before + operator @ b, atol=1e-5)


@pytest.mark.parametrize(("elements", "sent_ahead"), [(45, 0), (2**23, 8)])
def test_a_large_problem_starts_before_the_wait(dev, elements, sent_ahead):
    backend = cases.make_backend(cases.configure(on(dev)))
    shape = 1, 1, elements
    total, ones = (backend.matrix(shape, np.full(shape, value, "f4")) for value in (0, 1))
    add = backend.kernel("axnpby", total, ones)
    add.bind(1.0, 1.0)
    for step in range(2):
        for _ in range(20):
            backend.run_kernels([add])
        assert total.flat[:1].item() == 20 * step + sent_ahead
        backend.wait()
    assert np.all(total.get() == 40)


def test_each_use_of_a_kernel_keeps_its_own_scalars(dev, rng):
    backend = cases.make_backend(cases.configure(on(dev)))
    x, y = rng.normal(size=(2, 3, 2, 45))
    on_x, on_y = backend.matrix(x.shape, x), backend.matrix(y.shape, y)
    add = backend.kernel("axnpby", on_x, on_y)
    for keep, gain in rng.uniform(0.9, 1, (300, 2)):  # more Params than a graph may have
        add.bind(keep, gain)
        backend.run_kernels([add])
        x = keep * x + gain * y
    on_y.set(0 * y)  # only after those
    np.testing.assert_allclose(on_x.get(), x, rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "norm", "has_steps"),
    [("errest", "l2", False), ("resid", "uniform", True), ("resid", "l2", False)],
)
def test_reductions(dev, rng, method, norm, has_steps):
    backend = cases.make_backend(cases.configure(on(dev)))
    new, old, third = arrays = rng.uniform(1, 2, (3, 5, 4, 300))
    matrices = [backend.matrix(array.shape, array) for array in arrays]
    if method == "errest":
        kernel = backend.kernel("reduction", *matrices, method=method, norm=norm)
        kernel.bind(0.5, 0.25)
        terms = third / (0.5 + 0.25 * np.maximum(new, old))
    else:
        steps = matrices[2] if has_steps else None
        kernel = backend.kernel("reduction", *matrices[:2], method=method, norm=norm, dt_mat=steps)
        kernel.bind(0.5)
        terms = (new - old) / (0.5 * third if has_steps else 0.5)
    backend.run_kernels([kernel], wait=True)
    combine = np.sum if norm == "l2" else np.max
    np.testing.assert_allclose(kernel.retval, combine(terms**2, axis=(0, 2)), rtol=1e-5)


@pytest.mark.parametrize(
    ("section", "option", "value", "message"),
    [
        ("backend", "precision", "double", "set precision = single"),
        ("backend-mtlcompute", "products", "sparse", "one of fastest, gimmik, dense"),
        ("backend-mtlcompute", "mpi-type", "aware", "one of standard, cuda-aware"),
        ("backend-mtlcompute", "gimmik-nkerns", "0", "integer of at least 1"),
        ("backend-mtlcompute", "device", "abacus", "unknown device 'abacus'"),
    ],
)
def test_bad_options(section, option, value, message):
    with pytest.raises((ValueError, cases.mtlcompute.DeviceError), match=message):
        cases.make_backend(cases.configure({section: {option: value}}))


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['pyfr'] = None", "no module 'pyfr'; run pip install 'mtlcompute[pyfr]'"),
        ("import pyfr; pyfr.__version__ = '3.2'", "needs PyFR 3.1, as other releases"),
        ("os.environ['MPI4PY_LIBMPI'] = 'absent.so'", "needs an MPI library"),
    ],
)
def test_a_bad_installation_is_explained(run_python, setup, message):
    launch = "runpy.run_module('mtlcompute.pyfr', run_name='__main__')"
    result = run_python(f"import os, runpy, sys\n{setup}\n{launch}", check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.long
@pytest.mark.usefixtures("children")
def test_the_vortex_comes_back(tmp_path):
    assert vortex.density_error(vortex.solve(tmp_path, 20), 20) < 2e-4


QUADRATURE = {
    "solver-elements-quad": {"quad-deg": 6, "quad-pts": "gauss-legendre"},
    "solver-elements-tri": {"quad-deg": 6, "quad-pts": "williams-shunn"},
}
FEATURES = {
    "gimmik": {"backend-mtlcompute": {"products": "gimmik"}},
    "large-indices": {"backend": {"memory-model": "large"}},
    "anti-aliasing": {"solver": {"anti-alias": "flux"}, **QUADRATURE},
    "filter": {"soln-filter": {"nsteps": 5, "alpha": 1e-3, "order": 16, "cutoff": 2}},
    "source-terms": {"solver-plugin-source": {"rho": 0, "rhou": 0, "rhov": "1e-6*t*rhou", "E": 0}},
    "entropy-filter": {
        "solver": {"shock-capturing": "entropy-filter"},
        "solver-entropy-filter": {"e-tol": 1e-3},
        "solver-time-integrator": {"scheme": "tvd-rk3", "controller": "none", "dt": 0.004},
    },
    "artificial-viscosity": {
        "solver": {"shock-capturing": "artificial-viscosity"},
        "solver-artificial-viscosity": {"max-artvisc": 1e-4, "s0": 0.01, "kappa": 5},
    },
}


@pytest.mark.long
@pytest.mark.parametrize("feature", FEATURES)
def test_features_leave_a_smooth_flow_alone(dev, tmp_path, feature):
    mesh = cases.write_channel(tmp_path / "channel.pyfrm", 2)
    solver = cases.solve(mesh, cases.SHEAR_WAVE, on(dev, **DENSE), FEATURES[feature])
    points, state = cases.points_and_state(solver)
    assert cases.shear_wave_error(points, state[1] / state[0], 0.5) < 0.01


@pytest.mark.long
def test_incompressible_flow_by_dual_time_stepping_and_multigrid(dev, tmp_path):
    dual = {
        "constants": {"nu": cases.VISCOSITY, "ac-zeta": 2.5},
        "solver": {"system": "ac-navier-stokes"},
        "solver-time-integrator": {
            "formulation": "dual",
            "scheme": "sdirk33",
            "controller": "none",
            "dt": 0.1,
            "pseudo-scheme": "rk45",
            "pseudo-controller": "local-pi",
            "pseudo-dt": 0.005,
            "pseudo-niters-min": 8,
            "pseudo-niters-max": 20,
            "pseudo-resid-tol": 1e-6,
        },
        "solver-dual-time-integrator-multip": {"cycle": "[(3, 1), (2, 2), (3, 2)]"},
        "soln-bcs-wall": {"type": "no-slp-wall"},
    }
    mesh = cases.write_channel(tmp_path / "channel.pyfrm", 2)
    points, state = cases.points_and_state(
        cases.solve(mesh, cases.SHEAR_WAVE, dual, on(dev, **DENSE))
    )
    assert cases.shear_wave_error(points, state[1], 0.5) < 0.01
