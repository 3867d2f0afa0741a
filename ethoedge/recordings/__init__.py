"""Tables and annotations in, tables out. Start at `study.read_study`.

`table.read_table` takes one file through these, in order:
    layouts         the declarations of what loggers write; a new layout goes here
    sniff, headers  from a file's first lines to a plan: which column holds what
    blocks          the file as bounded data frames, through `text_blocks` and `sd_card`
    decoding        from each frame to samples, through `rows`, `cells`, `time_cells` and `bursts`
    series_builder  one animal's samples, with their rate found and their times mended by `timing`
    series          the result, whose `samples` wait in a temporary file

Side tables: `deployments`, `annotations` (put on samples by `labelling`) and `mapping`.
Tables out: `writing`, `gulls` and `simulated`.

A gateway has no polars, so this file, `deployments` and `options` must not need it.
"""
