# Frames of a tomogram on one colour scale, above the traces of its emission. Load style.gp first.
# data    block 0: time, total emission, core emission, above 0 if the fit is poor
#         then a block for each frame: r, z, emissivity
# texts   heading, frame_time[frame]
# numbers axis_r, axis_z, half_width, half_height, brightest, time_from, time_to
set multiplot title heading
unset key
unset grid
set cbrange [0:brightest]
set format cb '%.6h'
set xrange [axis_r - half_width:axis_r + half_width]
set yrange [axis_z - half_height:axis_z + half_height]
set xtics (axis_r - 0.6 * half_width, axis_r + 0.6 * half_width) format '%.3g'
set xlabel 'R (m)' offset 0,0.5
set size ratio -1
set bmargin at screen 0.52
set tmargin at screen 0.88
set object 1 ellipse at axis_r, axis_z size 2 * half_width, 2 * half_height front fillstyle empty border rgb 'white'
set colorbox user origin 0.905, 0.52 size 0.012, 0.36
do for [i=1:|frame_time|] {
    set lmargin at screen 0.08 + 0.164 * (i - 1)
    set rmargin at screen 0.08 + 0.164 * i - 0.01
    set title frame_time[i].' s' offset 0,-0.7
    if (i == 1) { set ylabel 'Z (m)' } else { unset ylabel; set format y ''; unset colorbox }
    plot data index i using 1:2:3 with image
}

unset object 1
unset title
set size noratio
set lmargin at screen 0.08
set rmargin at screen 0.89
set bmargin at screen 0.1
set tmargin at screen 0.39
set xrange [time_from:time_to]
stats [*:*] [*:*] data index 0 using 2 nooutput
set yrange [0:(STATS_max > 0 ? 1.25 * STATS_max : 1)]
set xtics auto format '%.10h'
set format y '%h'
set xlabel 'time (s)'
set ylabel 'emission in a slice'
set grid
set key top left horizontal
set for [i=1:|frame_time|] arrow from real(frame_time[i]), graph 0 to real(frame_time[i]), graph 0.86 nohead dashtype 3 linecolor rgb '#555555'
plot data index 0 using 1:2 with lines linewidth 2 linecolor rgb colour_of(1) title 'total', \
     data index 0 using 1:3 with lines linewidth 2 linecolor rgb colour_of(3) title 'core', \
     data index 0 using 1:($4 > 0 ? $2 : -1) with points pointtype 2 linecolor rgb colour_of(2) title 'poor fit'
unset multiplot
