"""Pictures, as DOT that is laid out without a system Graphviz.

A *canvas* is an empty graph with the shared look. A *snake* is a chain of boxes folded into rows, so that it fits a
page. A *lane* is a column that holds the calls of one actor. A *hop* is one move of a label between two holders.

Start at `canvas.py`. `layout.py` runs Graphviz, `labels.py` measures text and `lanes.py` places boxes. Each of
the other files draws one kind of picture.
"""
