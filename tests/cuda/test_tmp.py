import time, re, pytest
from copy import deepcopy
from tests import cases
from tests.axes.support import *
from .arrays import to_host
@pytest.mark.parametrize("op", OPERATORS.values(), ids=list(OPERATORS))
def test_all(op, device, library_of, emulator):
    lib = library_of(SPECS)
    for sizes in [(2,3,5),(2,40,8),(1,3,1100),(0,2,2),(2,0,2),(2,2,0),(35,70,66),(1,2,8192),(1,2,70001),(1100,1,1),(1,1100,2)]:
        t=time.time()
        a = cases.build(op, [sizes[-len(op.axis_names):]], seed=1)
        d = device.arguments(op, a)
        cases.call(lib, op, d)
        cases.assert_same_tensors(op, to_host(op, d), cases.evaluated(op, a))
        print(op.name, sizes, round(time.time()-t,1))
