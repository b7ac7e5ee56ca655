"""Prints "released" once it has run Python while another thread was in a planned TF_SessionRun.

    python gil.py LIBRARY

Nothing else lets go of the GIL: PyDLL keeps it during a call, and threads are not made to switch.
"""

import ctypes
import sys
import threading
import time

import headrace as tf
from headrace._capi.sessions import CSession
from headrace._capi.values import COutput

library = ctypes.PyDLL(sys.argv[1])


def call(name, *args):
    function = getattr(library, name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*args))


with tf.Graph().as_default() as source:
    tf.reduce_sum(tf.compat.v1.placeholder(tf.float32, name="x") * tf.ones([512, 512]), name="y")
data = source.as_graph_def().SerializeToString()
status, graph = call("TF_NewStatus"), call("TF_NewGraph")
buffer = call("TF_NewBufferFromString", data, ctypes.c_size_t(len(data)))
call("TF_GraphImportGraphDef", graph, buffer, call("TF_NewImportGraphDefOptions"), status)
session = call("TF_NewSession", graph, call("TF_NewSessionOptions"), status)
x, y = (COutput(call("TF_GraphOperationByName", graph, name), 0) for name in (b"x", b"y"))
scalar, result = call("TF_AllocateTensor", 1, None, 0, ctypes.c_size_t(4)), ctypes.c_void_p()


def run():
    feeds, fetches = ([*map(ctypes.byref, pair), 1] for pair in [(x, scalar), (y, result)])
    call("TF_SessionRun", session, None, *feeds, *fetches, None, 0, None, status)
    assert library.TF_GetCode(status) == 0
    call("TF_DeleteTensor", result)


def serve():
    while not seen:
        run()


for _ in range(3):  # By then it is planned.
    run()
sys.setswitchinterval(1000)
seen, thread = False, threading.Thread(target=serve)
thread.start()
while not seen:
    time.sleep(0)
    # Below this frame an interpreted run would have more.
    seen = sys._current_frames()[thread.ident].f_code is CSession.execute.__code__
print("released")
