#!/bin/sh
# Stands in for the reader of the manual: it loads the viewer from the URL that the agent gives it, and then stops the agent.
load='import sys, urllib.request; assert b"<html" in urllib.request.urlopen(sys.argv[1]).read()'
if no_proxy=127.0.0.1 python3 -c "$load" "$1"; then
  touch "$PAGE_WAS_SERVED"
fi
kill "$PPID"
