#!/bin/sh
# A real firmware would load its bitstream here.
echo "programming the board with $(cat "$1")"
