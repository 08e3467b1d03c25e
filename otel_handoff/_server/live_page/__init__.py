"""The page at `/` and the JSON at `/api/matrix`: the report of the runs that a query picks.

`board` holds the runs. The latest are whole, since a late span or outcome may still change them, and older ones are
summed into `time_slices`. `query` reads the address, and `rendering` makes a `Report` for it, with the
controls and trends of `live.html`. In the browser, `live.js` fetches the page again and patches it in place.
"""
