"""What a source is, how a file is recognised as one, and the record of them.

A *source* is one file or archive whose rows are in an output. It keeps its id when the file is
renamed, compressed or grows. `recognition.py` has the rule by which a listed file is taken for a
source, `steps.py` says what a run then does with the file, and `record.py` notes the result.
"""
