"""The labelling page: one person, one run at a time, on loopback.

`selection` picks the runs. The `worklist` holds them with their labels, and the label file is its only memory of an
answer: it reads the file again whenever that changes, and refuses an answer that would replace one which its sender
has not seen. `detail` puts one run into JSON, and `server` serves that to the browser that holds the token.

In the browser, `page.js` keeps the answer in the making, handles the keys, and asks every two seconds whether the file
has changed. `view.js` draws the page around the run, and `story.js` the run itself.
"""
