"""The exact minimum of a two-label energy."""

import maxflow
import numpy as np


def graph_cut(gain: np.ndarray, pairs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Choose the nodes that maximise the sum of their `gain`, less the `costs` of the pairs that are split.

    Args:
        gain: (n,) of either sign.
        pairs: (m, 2) node numbers.
        costs: (m,), none negative.
    """
    if not len(pairs):
        return gain > 0
    graph = maxflow.GraphFloat(len(gain), len(pairs))
    nodes = graph.add_nodes(len(gain))
    graph.add_edges(pairs[:, 0], pairs[:, 1], costs, costs)
    graph.add_grid_tedges(nodes, np.maximum(-gain, 0), np.maximum(gain, 0))
    graph.maxflow()
    return graph.get_grid_segments(nodes)
