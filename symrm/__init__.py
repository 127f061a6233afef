"""Computer algebra for random matrices, free probability and machine learning."""

from symrm.combinatorics import *
from symrm.derivations import *
from symrm.errors import *
from symrm.exact import *
from symrm.finite import *
from symrm.laws import *
from symrm.learning import *
from symrm.limits import *
from symrm.matrices import *
from symrm.statistics import *
from symrm.verify import *

__version__ = "0.1.0"
