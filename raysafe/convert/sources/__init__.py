"""What a source is, how a file is recognised as one, and the record of them.

A *source* is one file or archive whose rows are in an output. It keeps its id when the file is
renamed, compressed or grows. `survey.py` reads what must be known of the listed files. From that
and the manifest alone, `recognition.py` takes files for sources, and `steps.py` makes the plan of a
run. `record.py` notes the result.
"""
