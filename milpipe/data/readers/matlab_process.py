"""Run as a script: loads the MATLAB file on standard input and writes its variables, or the error, to standard output.

One wrong byte can crash SciPy's compiled reader, so a user's file is loaded in a process of its own.
"""

import pickle
import sys

from scipy.io import loadmat

if __name__ == "__main__":
    try:
        outcome = loadmat(sys.stdin.buffer, spmatrix=False)
    except Exception as error:
        outcome = ValueError(str(error) or type(error).__name__)
    pickle.dump(outcome, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
