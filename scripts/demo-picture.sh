#!/bin/bash
# Draws the main lines of the demo's output as a terminal.
#
# usage: make demo | scripts/demo-picture.sh >docs/demo.svg
set -euo pipefail

main_lines='^== (Fork|Try|Wreck|Production)|repo fork|privileged|DROP TABLE|down -v|^The fork has|^That is the'
grep -aE -e "$main_lines" -e "denied ContainerCreate|[0-9] orders$|cgi-bin/orders'?$" |
	sed -n '/^== Fork/,$p' | sed '/\[privileged\]/{n;s/$/\n/}' | sed '/^$/,/^== Wreck/{/^== Wreck/!d}' |
	sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g' | awk '
		{
			colour = /^==/ ? "#79c0ff" : /^\$/ ? "#f0f6fc" : /privileged|denied/ ? "#ff9b92" : /^ / ? "#9ea7b3" : "#7ee787"
			y += /^==/ ? 28 : 18
			rows = rows sprintf("<text x=\"16\" y=\"%d\" fill=\"%s\" xml:space=\"preserve\">%s</text>\n", y, colour, $0)
		}
		END {
			printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"780\" height=\"%d\" font-family=\"monospace\" font-size=\"13\">\n", y + 18
			printf "<rect width=\"100%%\" height=\"100%%\" rx=\"6\" fill=\"#161b22\"/>\n%s</svg>\n", rows
		}'
