# Phases as boxes along a time axis, in a row for each configuration: stacked, or where they ran.
# Load style.gp first.
# data   a row a box: its middle and half its height (in rows, from 1), start, end (ms), phase number
# texts  heading, caption, x_label, name[row], note[row], phase[number] (empty if it has no box)
#        note_at[row]: the time at which the note stands
# numbers key_columns, key_rows
stats data using 4 nooutput
set title heading
set label caption at screen 0.5, character 0.8 center textcolor rgb '#555555'
set bmargin 6 + key_rows
set xrange [0:1.2 * STATS_max]
set yrange [|name| + 0.6:0.4]
set xlabel x_label
set ytics scale 0 ()
set for [i=1:|name|] ytics add (name[i] i)
set for [i=1:|name|] label note[i] at real(note_at[i]), i left offset 0.8,0
set grid noytics
set key at screen 0.5, character 1.7 center bottom horizontal Left reverse samplen 1.5 maxcols key_columns
plot for [p=1:|phase|] data using 3:1:3:($5 == p ? $4 : $3):($1 - $2):($5 == p ? $1 + $2 : $1 - $2) \
         with boxxyerror fillstyle solid noborder linecolor rgb colour_of(p) title phase[p]
