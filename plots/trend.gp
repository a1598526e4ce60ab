# One configuration's time from result to result, with the changes marked. Load style.gp first.
# data   a row a result: its number from 1, median, lower and upper quartile (ms), 1 if it is slower
#        or -1 if it is faster, 1 if it has another histogram
# texts  commit[result]
stats data using 4 nooutput
set xrange [0.5:|commit| + 0.5]
set yrange [0:1.2 * STATS_max]
set format y '%h'
set xlabel 'commit, in the order of measuring'
set ylabel 'median and quartiles (ms)'
set xtics ()
set for [i=|commit|:1:-((|commit| - 1) / 9 + 1)] xtics add (''.commit[i] i)
set grid noxtics
set key outside right top Left reverse samplen 2 spacing 1.5
# A point far above the frame is not drawn, and gives no warning when a mark has no other.
marked(is, y) = is ? y : 100 * STATS_max
plot data using 1:3:4 with filledcurves fillstyle transparent solid 0.2 noborder \
         linecolor rgb colour_of(1) notitle, \
     data using 1:2 with linespoints linewidth 2 pointtype 7 pointsize 0.5 \
         linecolor rgb colour_of(1) notitle, \
     data using 1:(marked($5 > 0, $2)) with points pointtype 9 pointsize 1.3 \
         linecolor rgb colour_of(2) title 'slower', \
     data using 1:(marked($5 < 0, $2)) with points pointtype 11 pointsize 1.3 \
         linecolor rgb colour_of(3) title 'faster', \
     data using 1:(marked($6 > 0, $2)) with points pointtype 6 pointsize 2.2 linewidth 1.5 \
         linecolor rgb colour_of(7) title 'another histogram'
