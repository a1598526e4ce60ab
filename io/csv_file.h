/* CSV files as the tools take them: plain, or compressed with gzip. */
#ifndef GEM_IO_CSV_FILE_H
#define GEM_IO_CSV_FILE_H

#include "base/table.h"

/* The path "-" is standard input. A file of a well-known other format is refused by its name. */
gem_status gem_csv_file_read(const char *path, const gem_query *query);

#endif
