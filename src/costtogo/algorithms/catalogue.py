"""All linear methods and quadratic critics. Importing this declares their records."""

from costtogo.algorithms.critics.methods import ADDHP, ADHDP, DHP, HDP
from costtogo.algorithms.linear.batch import LSTD, AverageCostLSTD
from costtogo.algorithms.linear.gradient_td import GQ, GTD2, TDC, TDRC
from costtogo.algorithms.linear.lspi import LSPI
from costtogo.algorithms.linear.matrix_gain import LSPE, MatrixQ, RecursiveLSTD, ZapQ
from costtogo.algorithms.linear.q_evaluation import LSTDQ, QEvaluation
from costtogo.algorithms.linear.q_learning import DoubleQ, QLearning, Sarsa
from costtogo.algorithms.linear.residual import MSBE, MSTD
from costtogo.algorithms.linear.td import TD, AverageCostTD, EmphaticTD, TrueOnlineTD

QUADRATIC_CRITICS = (HDP, DHP, ADHDP, ADDHP)
LINEAR_METHODS = (
    *(TD, TrueOnlineTD, EmphaticTD, AverageCostTD, MSTD, MSBE, GTD2, TDC, TDRC),
    *(LSTD, AverageCostLSTD, RecursiveLSTD, LSPE, QEvaluation, LSTDQ),
    *(QLearning, DoubleQ, Sarsa, MatrixQ, ZapQ, GQ, LSPI),
)
