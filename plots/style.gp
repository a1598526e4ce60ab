# The look that all figures share. The first eight colours are Okabe and Ito's, safe for the
# colour-blind. The others serve what is not built in, and repeat when they run out.
array colour[16] = [0x0072B2, 0xD55E00, 0x009E73, 0xE69F00, 0xCC79A7, 0x56B4E9, 0x000000, 0x999999, \
                    0x332288, 0x999933, 0x882255, 0x77CCBB, 0x663311, 0xDDCC77, 0xAA44CC, 0x115522]
colour_of(i) = colour[i <= 8 ? int(i) : (int(i) - 1) % 8 + 9]
set border 3 linecolor rgb '#555555'
set tics nomirror out scale 0.6,0.3
set grid linetype 1 linecolor rgb '#e4e4e4'
set palette defined (0 '#440154', 1 '#414487', 2 '#2a788e', 3 '#22a884', 4 '#7ad151', 5 '#fde725')
