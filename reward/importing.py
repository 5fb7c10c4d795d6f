"""The lock to hold while importing a large library on first use.

scikit-learn and SciPy import their own modules in cycles, so two threads that enter one by
different modules can each find the other's half made.
"""

import threading

ALONE = threading.RLock()
