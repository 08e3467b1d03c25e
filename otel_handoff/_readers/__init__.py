"""Turns trace files into spans, and spans back into OTLP.

`sources` finds the files behind the user's paths, and `reading` walks them. A file's bytes lose their gzip and their
encoding in `streams`, and `file_blocks` cuts them into blocks of whole documents. `documents` decodes one block, in any
process: it offers each JSON object to the `formats`, which know their own by content, and accounts for the rest. Damage
costs the line or message that holds it, and `reading` names it to the user.

`otlp_json` and `otlp_protobuf` also decode the receiver's requests, and `otlp_writer` writes the package's own files.
"""
