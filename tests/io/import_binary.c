/* import, on binary files as NumPy, h5py and digitisers write them. */
#include <unistd.h>

#include "core/record.h"
#include "tests/io/importing.h"

#define ROWS "5,100,1000\n9,20,1010\n7,4095,1020\n2,400,1030\n"

/* `hits(...)` is those rows with named fields, and more fields that are zero. */
#define PYTHON                                                                                     \
    "import h5py, numpy as np\n"                                                                   \
    "plain = np.array([[5, 100, 1000], [9, 20, 1010], [7, 4095, 1020], [2, 400, 1030]])\n"         \
    "names = 'channel', 'charge', 'time'\n"                                                        \
    "def hits(*more):\n"                                                                           \
    "    a = np.zeros(4, list(more) + [(name, '>u2') for name in names])\n"                        \
    "    a['channel'], a['charge'], a['time'] = plain.T\n"                                         \
    "    return a\n"

static void import_reads_npy_as_people_save_it(void **state) {
    run_python(PYTHON
               "np.save('odd.npy', hits(('shape', 'i8'), ('wave', 'u2', (3, 5)), (\"it's\", 'U3'),"
               " ('fit', [('a', 'f4'), ('time', 'u1', (2,))])))\n"
               "with open('twice.npy', 'wb') as f: np.save(f, plain[:3]); np.save(f, plain[3:])\n"
               "with open('grown.npy', 'wb') as f: np.save(f, plain); f.write(bytes(24))\n"
               "np.save('wide.npy', np.ascontiguousarray(np.tile(plain, (5, 1)).T))\n"
               "np.save('turned.npy', np.tile(plain, (5, 1)).T)\n"
               "np.save('small.npy', plain.T)\n"
               "np.save('index.npy', np.c_[np.arange(4.0), plain])\n"
               "np.save('extra.npy', np.c_[plain, np.arange(4)])\n"
               "np.save('objects.npy', hits(('note', 'O')))\n");
    assert_imports_quietly(ROWS, "odd.npy");
    assert_imports_quietly(ROWS, "twice.npy");
    assert_warns("24 bytes after the 4 rows", "grown.npy");
#define SAME_HIT "9,20,1010\n"
    assert_imports_quietly(SAME_HIT SAME_HIT SAME_HIT SAME_HIT SAME_HIT, "wide.npy", "--where",
                           "channel=9");
    assert_imports_quietly(SAME_HIT SAME_HIT SAME_HIT SAME_HIT SAME_HIT, "turned.npy", "--where",
                           "channel=9");
    assert_refuses("3 rows of 4 columns, and a row should be one event; transpose", "small.npy");
    assert_refuses("like an index", "index.npy");
    assert_imports_quietly(ROWS, "index.npy", "--columns", "channel=1,charge=2,time=3");
    assert_warns("4 columns with no names", "extra.npy");
    expect_rows(0, ROWS);
    assert_refuses("Python objects cannot be read", "objects.npy");
}

static void import_names_the_type_of_a_field_that_it_cannot_read(void **state) {
    run_python(PYTHON "for name, *kind in ('m', 'm8[ns]'), ('d', 'M8[us]'), ('w', 'u2', (3,)):\n"
                      "    np.save(name, np.zeros(4, [('channel', 'u1'), ('charge', 'u2'),\n"
                      "                               ('Time', *kind)]))\n");
    assert_refuses("the field 'Time' is timedelta64", "m.npy");
    assert_refuses("the field 'Time' is datetime64", "d.npy");
    assert_refuses("the field 'Time' is an array", "w.npy");
}

static void import_misreads_no_odd_field_of_npy(void **state) {
    run_python(PYTHON
               "np.save('a.npy', hits(('xyz', '<u4')))\n"
               "np.save('b.npy', np.zeros(4, [('channel', 'u1'), ('charge', 'u2'),\n"
               "                              ('time', 'S6')]))\n"
               "def change(a, b, old, new):\n"
               "    with open(b, 'wb') as f: f.write(open(a, 'rb').read().replace(old, new))\n"
               "change('a.npy', 'unnamed.npy', b\"'xyz'\", b\"''   \")\n"
               "change('b.npy', 'six.npy', b'|S6', b'<f6')\n");
    assert_imports_quietly(ROWS, "unnamed.npy");
    assert_refuses("the field 'time' is a float of neither 32 nor 64 bits", "six.npy");
}

static void import_finds_the_table_in_hdf5(void **state) {
    run_python(PYTHON
               "with h5py.File('other.h5', 'w') as f:\n"
               "    f['run/hits'], f['run/log'] = hits(), np.zeros(2, [('time', 'f8')])\n"
               "    f['latest'] = h5py.SoftLink('/run/hits')\n"
               "with h5py.File('two.h5', 'w') as f: f['a'], f['b'] = hits()[:1], hits()\n"
               "for file, group in ('root.h5', ''), ('group.h5', 'entry/'), ('ragged.h5', ''):\n"
               "    with h5py.File(file, 'w') as f:\n"
               "        for name, type in zip(names, ('u1', 'f4', '>i8')):\n"
               "            f[group + name.title()] = hits()[name].astype(type)\n"
               "        f[group + 'card'] = [0] * (3 if file == 'ragged.h5' else 4)\n");
    assert_imports_quietly(ROWS, "other.h5");
    assert_refuses("/run/hits (channel, charge, time)", "other.h5", "--columns", "charge=adc");
    assert_refuses("several tables: /a, /b", "two.h5");
    assert_imports_quietly(ROWS, "two.h5", "--table", "b");
    assert_refuses("/c: cannot read two.h5", "two.h5", "--table", "/c");
    assert_refuses("no field 'adc' in /b", "two.h5", "--table", "b", "--columns", "charge=adc");
    assert_imports_quietly(ROWS, "root.h5");
    assert_imports_quietly(ROWS, "group.h5", "--where", "charge>0");
    assert_refuses("'card' has 3 rows but 'Channel' has 4", "ragged.h5");
}

static void import_reads_the_types_of_hdf5(void **state) {
    run_python(
        PYTHON
        "a = hits(('good', '?'), ('note', h5py.string_dtype()), ('wave', 'u2', (9,)),"
        " ('half', 'f2'), *[(f'spare{i}', 'u1') for i in range(70)])\n"
        "a['good'], a['note'], a['half'] = [0, 1, 0, 0], 'text', [0, 0, 0, -1.5]\n"
        "with h5py.File('types.h5', 'w') as f: f['events'] = a\n"
        "twelve = h5py.h5t.STD_U16LE.copy(); twelve.set_precision(12); twelve.set_offset(4)\n"
        "row = h5py.h5t.create(h5py.h5t.COMPOUND, 8); row.insert(b'charge', 0, twelve)\n"
        "row.insert(b'channel', 2, h5py.h5t.STD_U16LE)\n"
        "row.insert(b'time', 4, h5py.h5t.STD_I32BE)\n"
        "with h5py.File('bits.h5', 'w') as f:\n"
        "    h5py.h5d.create(f.id, b'events', row, h5py.h5s.create_simple((4,)))\n"
        "    f['events'][:] = hits()[list(names)]\n"
        "with h5py.File('lzf.h5', 'w') as f:\n"
        "    f.create_dataset('events', data=np.tile(hits(), 99), compression='lzf')\n");
    assert_imports_quietly("9,20,1010\n", "types.h5", "--where", "good=true");
    assert_imports_quietly("2,400,1030\n", "types.h5", "--where", "half=-1.5");
    assert_refuses("'note' of /events is not one number", "types.h5", "--where", "note=text");
    assert_imports_quietly(ROWS, "bits.h5");
    if (gemsxr(IMPORT("lzf.h5")) == 0) /* this host has the plugin */
        assert_contains(printed, "396 events");
    else
        assert_contains(complained, "the filter 'lzf'");
}

static void import_makes_no_hits_of_a_missing_source(void **state) {
    run_python(PYTHON "import os; os.mkdir('run')\n"
                      "whole = h5py.VirtualLayout((4,), hits().dtype)\n"
                      "for i in 0, 2:\n"
                      "    with h5py.File(f'run/{i}.h5', 'w') as f: f['part'] = hits()[i:i + 2]\n"
                      "    whole[i:i + 2] = h5py.VirtualSource(f'{i}.h5', 'part', (2,))\n"
                      "with h5py.File('run/all.h5', 'w') as f:\n"
                      "    f.create_virtual_dataset('events', whole)\n");
    assert_imports_quietly(ROWS, "run/all.h5");
    require(unlink("run/2.h5") == 0);
    assert_refuses("source, part in 2.h5, is missing", "run/all.h5");
}

static void import_doubts_the_layout_of_a_bin_file(void **state) {
    run_python(PYTHON "a = np.zeros(44, [('channel', '<u4'), ('time', '<u8'), ('charge', '<u2')])\n"
                      "for name in names: a[name] = np.tile(hits()[name], 11)\n"
                      "a.tofile('run.BIN')\n");
    assert_warns("another maker's file, give its --layout", "run.BIN");
    assert_runs(IMPORT("run.BIN", "--layout", "channel:u32le,time:u64le,charge:u16le"));
    assert_string_equal(complained, "");
    require(rename("set/stream-000.bin", "own.bin") == 0);
    assert_runs(IMPORT("own.bin"));
    assert_string_equal(complained, "");
}

/* Eleven wide records have the size of twelve narrow ones, so only their times give them away. */
static void import_names_the_setting_for_a_bare_wide_stream(void **state) {
    uint8_t records[11][GEM_WIDE_BYTES];
    for (uint32_t i = 0; i < GEM_COUNT(records); i++)
        gem_record_write(GEM_WIDE, records[i], (gem_event){1000 + i, 300 + i, 500}, 0);
    write_file("ten.bin", records, 10 * sizeof *records);
    write_file("eleven.bin", records, sizeof records);
    assert_refuses("--set dataset.record=wide", "ten.bin");
    assert_warns("--set dataset.record=wide", "eleven.bin");
    assert_runs(IMPORT("ten.bin", "eleven.bin", "--set", "dataset.record=wide"));
    assert_string_equal(complained, "");
}

TEST_GROUP(test_import_binary, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(import_reads_npy_as_people_save_it),
        scratch_test(import_names_the_type_of_a_field_that_it_cannot_read),
        scratch_test(import_misreads_no_odd_field_of_npy),
        scratch_test(import_finds_the_table_in_hdf5),
        scratch_test(import_reads_the_types_of_hdf5),
        scratch_test(import_makes_no_hits_of_a_missing_source),
        scratch_test(import_doubts_the_layout_of_a_bin_file),
        scratch_test(import_names_the_setting_for_a_bare_wide_stream)};
    return run_tests_of(tests);
}
