"""Tables and annotations in, tables out. Start at `study.read_study`.

`finding` lists the files. `table.read_table` takes each through these, in order:
    file_kinds      text, Parquet or a logger's own format (`sd_card`, `logger_files`)
    layouts         the declarations of what loggers write; a new layout goes here
    sniff, headers  from a file's first lines to a plan, through `preambles`, `header_words` and `chosen_columns`
    blocks          the file as bounded data frames, through `text_blocks`
    decoding        from each frame to samples, through `rows`, `cells`, `time_cells`, `bursts` and `identity`
    pieces          one animal's samples from that file, which wait in a `store` in a `spool`

The pieces of all files then go through these:
    runs            in time order
    joining         one recording from several files, through `overlaps`
    rates           a `series` for each rate, with even times from `retiming`
    plausibility    gravity and rotation held against physics

Side tables: `deployments`, `calibration`, `annotations` (with `elan`; put on samples by `labelling`) and `mapping`.
`overwriting` keeps commands from replacing a recording.
Tables out: `writing`, `gulls` and `simulated`.

A gateway has no polars, so this file, `deployments`, `options` and `overwriting` must not need it.
"""
