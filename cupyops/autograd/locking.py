"""The lock on what threads may share: each ``.grad``, and a node's links to its outputs."""

import os
import threading

# One for all Variables, so that a pass writes all of its gradients at once, and a Variable holds
# nothing that cannot be pickled. No node of a user's runs under it, but a finaliser or a signal
# handler may, so it is re-entrant.
graph_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    # Otherwise a child could inherit half a write, and a lock that no thread is left to release.
    os.register_at_fork(
        before=graph_lock.acquire,
        after_in_parent=graph_lock.release,
        after_in_child=graph_lock.release,
    )
