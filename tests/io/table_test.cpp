#include "io/text.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/files.hpp>
#include <glia/ops/creation.hpp>
#include <glia/text.hpp>

#include <cmath>
#include <filesystem>

namespace glia::test {
namespace {

using Names = std::vector<std::string>;

Table table_of(std::string_view text, const TableOptions& options = {}) {
  const Scratch scratch;
  return read_table(scratch.write("data.csv", text), options);
}

::testing::AssertionResult refused(std::string_view text, const Names& parts) {
  return fails(
      [&] {
        const Table table = table_of(text);
        for (const std::string& name : table.names()) table.numbers(name);
      },
      parts);
}

TEST(Table, ReadsWholeNumbersOfAnyLength) {
  const Table table = table_of("a,b\n007,4294967295\n-7,4294967296\n7e1,9007199254740992\n");
  EXPECT_EQ(table.numbers("a").to_vector<double>(), (std::vector<double>{7, -7, 70}));
  EXPECT_EQ(table.numbers("b").to_vector<double>(),
            (std::vector<double>{0x1p32 - 1, 0x1p32, 0x1p53}));
}

TEST(Table, ReadsTheSameValuesHoweverItWasSaved) {
  const std::pair<const char*, const char*> spellings[] = {
      {"plain", "speed,lift_n\n1.5,-2\n3,4.25\n"},
      {"byte-order mark", "\xef\xbb\xbfspeed,lift_n\n1.5,-2\n3,4.25\n"},
      {"CRLF", "speed,lift_n\r\n1.5,-2\r\n3,4.25\r\n"},
      {"CR, no last ending", "speed,lift_n\r1.5,-2\r3,4.25"},
      {"quotes", "\"speed\",\"lift_n\"\n\"1.5\",\"-2\"\n\"3\",\"4.25\"\n"},
      {"blank rows", "\nspeed,lift_n\n\n1.5,-2\n   \n3,4.25\n,\n,\n"},
      {"comments", "# it's \"open\nspeed,lift_n\n1.5,-2\n  # 7,8\n3,4.25\n"},
      {"title", "Wind tunnel run 3\nspeed,lift_n\n1.5,-2\n3,4.25\n"},
      {"padded title", "Wind tunnel,\n,\nspeed,lift_n\n1.5,-2\n3,4.25\n"},
      {"title with commas", "Lift, drag, and more\nspeed,lift_n\n1.5,-2\n3,4.25\n"},
      {"tabs", "speed\tlift_n\n1.5\t-2\n3\t4.25\n"},
      {"semicolons", "speed;lift_n\n1.5;-2\n3;4.25\n"},
      {"decimal commas", "speed;lift_n\n1,5;-2\n3;4,25\n"},
      {"three decimals", "speed;lift_n\n1,500;-2,000\n3,000;4,250\n"},
      {"quoted decimal commas", "speed,lift_n\n\"1,5\",-2\n3,\"4,25\"\n"},
      {"aligned", "  speed   lift_n\n    1.5       -2\n    3.0     4.25  \n"},
      {"aligned, title", "Run 3 of 7\n speed  lift_n\n 1.5  -2\n 3  4.25\n"},
      {"padding", "speed , lift_n \n1.5, -2\n 3, 4.25\n"},
      {"commas and tabs", "speed,\tlift_n\n1.5,\t-2\n3,\t4.25\n"},
      {"trailing separator", "speed,lift_n,\n1.5,-2,\n3,4.25,\n"},
      {"header in other words", "SPEED,Lift N\n1.5,-2\n3,4.25\n"},
      {"header in a comment", "# from savetxt\n# speed lift_n\n1.5e0 -2e0\n3e0 4.25e0\n"},
      {"row labels", ",speed,lift_n\n0,1.5,-2\n1,3,4.25\n"},
      {"R's write.table", "\"speed\" \"lift_n\"\n\"7\" 1.5 -2\n\"9\" 3 4.25\n"},
      {"R without quotes", "speed\tlift_n\nMazda RX4\t1.5\t-2\nFiat\t3\t4.25\n"},
      {"units in a comment", "#speed lift_n\n#m/s kN\n1.5 -2\n3 4.25\n"},
      {"units in brackets",
       "# Run 3\n# speed, lift_n\n# [kn], [lbf]\n# -----\n#\n1.5,-2\n3,4.25\n"},
      {"units under a comment", "# speed lift_n\nm/s kg*m/s^2\n1.5 -2\n3 4.25\n"},
      {"quotes in a comment", "# \"speed\" \"lift n\"\n1.5 -2\n3 4.25\n"},
      {"rule", "speed lift_n\n----- ------\n1.5 -2\n3 4.25\n"},
      {"long rules", "=========\nspeed,lift_n\n---------\n1.5,-2\n3,4.25\n=========\n"},
      {"box", "+---+---+\n| speed | lift_n |\n+===+===+\n| 1.5 | -2 |\n| 3 | 4.25 |\n+---+---+\n"},
      {"MATLAB's comments", "% Model: wing\n% speed lift_n\n1.5 -2\n% later on\n3 4.25\n"},
      {"minus signs", "speed,lift_n\n1.5,\u22122\n3,425e\u22122\n"},
      {"Fortran and signs", "speed,lift_n\n+1.5,-2.D0\n.3E1,425d-02\n"},
  };
  for (const auto& [spelling, text] : spellings) {
    SCOPED_TRACE(spelling);
    const Table table = table_of(text);
    EXPECT_EQ(table.names().size(), 2);
    EXPECT_TRUE(holds(table.numbers("speed"), {1.5, 3}));
    EXPECT_TRUE(holds(table.numbers("lift_n"), {-2, 4.25}));
  }
}

TEST(Table, NumbersColumnsWithoutAHeader) {
  for (const char* text : {"1,2\n3,4\n", "1 2\n3 4\n", "A title here\n1\t2\n3\t4\n"}) {
    const Table table = table_of(text);
    EXPECT_FALSE(table.has_header());
    EXPECT_EQ(table.names(), (Names{"column1", "column2"}));
    EXPECT_TRUE(holds(table.numbers("column1"), {1, 3}));
  }
  EXPECT_EQ(table_of("5.1,setosa\n6.3,virginica\n").text("column2"),
            (Names{"setosa", "virginica"}));
}

TEST(Table, ReadsOneColumn) {
  EXPECT_TRUE(holds(table_of("wind speed\n1\n2\n").numbers("wind speed"), {1, 2}));
  EXPECT_EQ(table_of("kind\ncat\ndog\n").text("kind"), (Names{"cat", "dog"}));
  EXPECT_EQ(table_of("a,b\n").rows(), 0);
}

TEST(Table, KeepsTextAsItIs) {
  const Table table = table_of("größe,kind\n1,\"a, \"\"b\"\"\"\n2,\"two\n# lines\"\n3,猫\nx,c\n");
  EXPECT_EQ(table.text("kind"), (Names{"a, \"b\"", "two\n# lines", "猫", "c"}));
  EXPECT_FALSE(table.is_numeric("kind"));
  EXPECT_TRUE(table.is_numeric("größe"));
  EXPECT_TRUE(fails([&] { table.numbers("größe"); }, {"data.csv:6: column 1 ('größe')"}));
}

TEST(Table, AMarkInsideTextIsNotTheSeparator) {
  const std::pair<const char*, const char*> cases[] = {
      {"x,tags,y\n1,a|b,3\n2,a|b,4\n", "a|b"},
      {"x,tags,y\n1,a;b,3\n2,a;b,4\n", "a;b"},
      {"x;tags;y\n1;5,6,7,8,9;3\n2;5,6,7,8,9;4\n", "5,6,7,8,9"},
      {"x, m;tags;y\n1,5;a,b;3,0\n2,5;a,b;4,0\n", "a,b"},
      {"run x,tags,y\n1,a 5 6 7 b,3\n2,a 5 6 7 b,4\n", "a 5 6 7 b"}};
  for (const auto& [text, tags] : cases) {
    SCOPED_TRACE(text);
    EXPECT_EQ(table_of(text).text("tags"), (Names{tags, tags}));
    EXPECT_TRUE(holds(table_of(text).numbers("y"), {3, 4}));
  }
}

TEST(Table, ParsesEveryFormOfNumber) {
  EXPECT_TRUE(
      holds(table_of("1.25D-02\n+1.5\n.5\n1E3\n").numbers("column1"), {0.0125, 1.5, 0.5, 1000}));
  EXPECT_EQ(io::parse_number("-0.15-100"), -0.15e-100);
  EXPECT_EQ(io::parse_number("1,5+100", ','), 1.5e100);
  EXPECT_EQ(io::parse_number("1e-400"), 0.0);
  for (const char* text :
       {"555-100", "1.5-10", "", "+", "+-1", "1-", "1.2.3", "0x10", "1e", "d", "1 2", "1e999"}) {
    EXPECT_FALSE(io::parse_number(text)) << text;
  }
}

TEST(Table, ReadsTrueAndFalseAsNumbersOrAsText) {
  const Table table = table_of("x,wet\n1,True\n2,FALSE\n3,true\n");
  EXPECT_TRUE(holds(table.numbers("wet"), {1, 0, 1}));
  EXPECT_FALSE(table.is_numeric("wet"));
  EXPECT_TRUE(refused("x,wet\n1,True\n2,\n", {"data.csv:3: column 2", "empty"}));
  EXPECT_TRUE(refused("x,wet\n1,True\n2,maybe\n", {"data.csv:3", "neither true nor false"}));
  EXPECT_TRUE(refused("x,y\n1,TRUE\n2,5\n3,6\n", {"data.csv:2: column 2", "'TRUE' is not"}));
}

TEST(Table, NamesTheFileLineAndColumnOfABadCell) {
  EXPECT_TRUE(refused("a,b\n1,2\n3,\n4,5\n", {"data.csv:3: column 2 ('b')", "empty"}));
  EXPECT_TRUE(refused("a,b\n1,2\n\n# c\nNaN,4\n", {"data.csv:5: column 1 ('a')", "'NaN'"}));
  EXPECT_TRUE(refused("a,b\n1,inf\n", {"data.csv:2: column 2", "not finite"}));
  EXPECT_TRUE(refused("a,b\n1,2\n3,n/a\n", {"data.csv:3: column 2", "'n/a' is not a number"}));
  EXPECT_TRUE(refused("a,b\n1,2\n#DIV/0!,4\n", {"data.csv:3: column 1", "'#DIV/0!'"}));
  EXPECT_TRUE(refused("a,b\n1,2\n3,\x1b[2J\n", {"'\\x1b[2J'"}));
  EXPECT_TRUE(fails([] { table_of("a,b\n1,x\n2,NaN\n").text("b"); }, {":3: column 2", "missing"}));
}

TEST(Table, NeverDropsARowOfTheWrongLength) {
  EXPECT_TRUE(refused("a,b,c\n1,2,3\n4,5\n6,7,8\n", {"data.csv:3: column 3 is missing"}));
  EXPECT_TRUE(refused("a,b,c\n1,2\n3,4,5\n6,7,8\n", {"data.csv:2: column 3 is missing"}));
  EXPECT_TRUE(refused("1,2\n3,4,5\n6,7,8\n", {"data.csv:1: column 3 is missing"}));
  EXPECT_TRUE(refused("1 2\n3 4 5\n6 7 8\n", {"data.csv:1: column 3 is missing"}));
  EXPECT_TRUE(refused("1 2 3\n4 5\n6 7\n", {"data.csv:1: column 3 is one too many"}));
  EXPECT_TRUE(refused("a,b\n1,2\n3,4,5\n6,7\n", {"data.csv:3: column 3 is one too many"}));
  EXPECT_TRUE(refused("1,2,\n3,4,5\n6,7,8\n", {"data.csv:1: column 3", "empty"}));
  EXPECT_TRUE(refused("a,b\n1,2\n3,\"4\n5,6\n", {"data.csv:3: a quote is never closed"}));
}

TEST(Table, AsksForASettingWhereTwoReadingsArePossible) {
  const char* units = "a,b\nm,s\n1,2\n3,4\n";
  EXPECT_TRUE(refused(units, {"lines 1 and 2", "skip_lines"}));
  EXPECT_TRUE(holds(table_of(units, {.skip_lines = {2}}).numbers("b"), {2, 4}));
  EXPECT_TRUE(fails([&] { table_of(units, {.skip_lines = {0}}); }, {"counts from 1"}));

  EXPECT_TRUE(refused("a,b\n-,-\n1,2\n", {"data.csv:2", "units", "skip_lines"}));

  const char* thousands = "a\tb\n1,250\t2\n3\t4\n";
  EXPECT_TRUE(refused(thousands, {"data.csv:2", "'1,250' is ambiguous", "decimal"}));
  EXPECT_TRUE(holds(table_of(thousands, {.decimal = ','}).numbers("a"), {1.25, 3}));

  const char* years = "height,2020\n1,2\n";
  EXPECT_TRUE(refused(years, {"data.csv:1", "set header"}));
  EXPECT_TRUE(holds(table_of(years, {.header = true}).numbers("2020"), {2}));
  EXPECT_EQ(table_of("cat\ndog\n", {.header = false}).rows(), 2);
}

TEST(Table, KnowsTheColumnNumbersOfPandas) {
  EXPECT_TRUE(holds(table_of(",0,1\n0,0.5,1.5\n1,2.5,3.5\n").numbers("1"), {1.5, 3.5}));
  const char* unlabelled = "0,1,2\n0.5,1.5,7\n";
  EXPECT_TRUE(refused(unlabelled, {"data.csv:1", "pandas", "set header"}));
  EXPECT_TRUE(holds(table_of(unlabelled, {.header = true}).numbers("2"), {7}));
  EXPECT_TRUE(holds(table_of(unlabelled, {.header = false}).numbers("column3"), {2, 7}));
  EXPECT_EQ(table_of("0,1,2\n3,4,5\n").rows(), 2);
  EXPECT_EQ(table_of("0,1\n0.1,0.995\n").rows(), 2);
}

TEST(Table, DoubtsALoneZeroUnlessTheColumnGoesOnFromIt) {
  for (const char* text : {"0\n1.5\n2.5\n3.5\n", "0\n1.5\n", "0\n0.0\n0.1\n", "0\n0.4\n0.9\n0.2\n",
                           "0,1\n0.37,0.95\n0.73,0.59\n0.15,0.15\n"})
    EXPECT_TRUE(refused(text, {"data.csv:1", "pandas", "skip_lines"})) << text;
  for (const char* text : {"0\n0.5\n1.0\n1.5\n", "0\n-0.01\n-0.04\n-0.09\n", "0\n1.5\n0\n0.2\n",
                           "0\n7\n3\n1\n", "0.0\n1.5\n2.5\n3.5\n"})
    EXPECT_EQ(table_of(text).rows(), 4) << text;
}

TEST(Table, ARowOfEmptyCellsIsMissingWhateverTheOptions) {
  for (const char* text :
       {"x\n1\n\"\"\n3\n", "x,y\n1,2\n,\n3,4\n,\n", "x\ty\n1\t2\n\t\n\n3\t4\n"}) {
    EXPECT_TRUE(refused(text, {"data.csv:3", "row are empty", "skip_lines"})) << text;
    EXPECT_TRUE(holds(table_of(text).allowing_missing().numbers("x"), {1, NAN, 3})) << text;
    EXPECT_TRUE(holds(table_of(text, {.skip_lines = {3}}).numbers("x"), {1, 3})) << text;
  }
  EXPECT_TRUE(holds(table_of("x\n1\n\"\"\n\n").allowing_missing().numbers("x"), {1, NAN}));
  EXPECT_TRUE(refused("x\n1\n\n3\n", {"data.csv:3", "a blank line or a missing value"}));
  EXPECT_TRUE(table_of("x,y\n1,2\n,\n,\n").guesses().ends_with("rows from line 3 on left out"));
}

TEST(Table, ABareNaAmongQuotedTextsIsMissing) {
  const char* from_r = "\"x\",\"y\"\n1,\"a\"\n2,NA\n3,\"NA\"\n";
  EXPECT_TRUE(fails([&] { table_of(from_r).text("y"); }, {"data.csv:3", "missing"}));
  EXPECT_EQ(table_of(from_r).allowing_missing().text("y"), (Names{"a", "", "NA"}));
  EXPECT_EQ(table_of("x,y\n1,TRUE\n2,NA\n").allowing_missing().text("y"), (Names{"TRUE", ""}));
  EXPECT_EQ(table_of("x,y\n1,\"a,b\"\n2,NA\n3,EU\n").text("y"), (Names{"a,b", "NA", "EU"}));
}

TEST(Table, ANumberTooWideForItsColumnIsNoComment) {
  for (const char* text : {"a,b\n1,2\n########,5\n3,4\n", "a;b\n1;2\n####;####\n",
                           "a b\n1 2\n#### 5\n3 4\n", "a\n1\n####\n3\n", "a\n1\n#NV\n"})
    EXPECT_TRUE(refused(text, {"data.csv:3", "comment or a row"})) << text;
  for (const char* text :
       {"a b c\n1 2 3\n#### step 2\n4 5 6\n", "a\n####\n1\n2\n####\n", "a,b\n1,2\n########\n3,4\n"})
    EXPECT_EQ(table_of(text).rows(), 2) << text;
}

TEST(Table, DoubtsAPointBetweenTabsOnlyBesideWholeHundreds) {
  const char* german = "10\t5\t1.013\n20\t6\t998\n";
  EXPECT_TRUE(refused(german, {"data.csv:1", "'1.013' is ambiguous"}));
  EXPECT_TRUE(holds(table_of(german, {.decimal = ','}).numbers("column3"), {1013, 998}));
  for (const char* rest : {"2\t1\n", "-999\t1\n", "999\t1\n", "998\t0.5\n", "1200\t1\n"})
    EXPECT_EQ(table_of(std::string("1.125\t1\n") + rest).numbers("column1")[0].item<double>(),
              1.125);
  EXPECT_TRUE(holds(table_of("101.325\t1\n100\t2\n").numbers("column1"), {101.325, 100}));
}

TEST(Table, AnotherColumnOfNumbersSettlesTheDecimalMark) {
  for (const char* text : {"10;5,5;1.013\n", "10,5.5,\"1,013\"\n", "10\t5,5\t1.013\n"})
    EXPECT_TRUE(holds(table_of(text).numbers("column3"), {1013})) << text;
  EXPECT_TRUE(refused("a;tags\n1.013;1,2\n2.014;1,2,3\n", {"'1.013' is ambiguous"}));
  EXPECT_TRUE(refused("time;a\n12.30;1,250\n", {"'1,250' is ambiguous"}));
  EXPECT_TRUE(refused("a;b;c\n1.013;5,5;2.5\n", {"'1.013' is ambiguous"}));
  EXPECT_TRUE(refused("a;b\n01.02;5,5\n", {"'01.02' is not a number", "decimal mark is ','"}));
}

TEST(Table, TheFirstNameMayStartLikeAComment) {
  EXPECT_EQ(table_of("% clay,% sand\n1,2\n").names(), (Names{"% clay", "% sand"}));
  EXPECT_EQ(table_of("# of cells,area\n1,2\n").names(), (Names{"# of cells", "area"}));
  const Table either = table_of("% clay,depth\n1,2\n");
  EXPECT_EQ(either.index_of("% clay"), either.index_of("clay"));
  EXPECT_TRUE(either.guesses().ends_with("the names on line 1 without its '%'"));
}

TEST(Table, NamesTheTrueCause) {
  const char* logger = "\"TOA5\",\"CR1000\",\"123\"\nTIME,T,RH\nTS,C,%\n,Avg,Smp\n0:00,1.5,50\n";
  EXPECT_TRUE(refused(logger, {"data.csv:2", "name the columns", "skip_lines"}));
  EXPECT_TRUE(holds(table_of(logger, {.skip_lines = {1, 3, 4}}).numbers("RH"), {50}));
  EXPECT_FALSE(refused("a,b\n1,n/a\n3,4\n", {"units"}));
  EXPECT_TRUE(refused(std::string_view("a,b\r\n1,2\r\n3,\0\r\n", 15), {"data.csv:3", "NUL"}));
}

TEST(Table, DoubtsWholeNumbersFarFromTheValuesBelowThem) {
  EXPECT_TRUE(refused("850,500,200\n280.5,250.1,220.2\n281.5,251.1,221.3\n", {"set header"}));
  EXPECT_EQ(table_of("0,0,0\n280.5,250.1,220.2\n281.5,251.1,221.3\n").rows(), 3);
  EXPECT_EQ(table_of("0,10,20\n0.1,10.2,19.5\n0.2,10.3,19.1\n").rows(), 3);
}

TEST(Table, NeverTakesARowOfDataForAComment) {
  EXPECT_TRUE(refused("colour,x\nred,1\n#ff0000,2\n", {"data.csv:3: '#ff0000'", "in quotes"}));
  EXPECT_TRUE(refused("id,x,note\n#1,1,\"a, b\"\n#2,2,c\n", {"data.csv:2: '#1'"}));
  EXPECT_EQ(table_of("colour,x\nred,1\n\"#f00\",2\n# tan,3\n#to do, later\n##\n").text("colour"),
            (Names{"red", "#f00"}));
  EXPECT_TRUE(holds(table_of("a,b\n1,2\n#3,4\n").numbers("b"), {2}));
}

TEST(Table, NeverTakesADamagedSampleForATitleOrAHeader) {
  for (const char* text : {" 3*0.\n1 2 3\n4 5 6\n", "1.0E+00-2.0E+00-3.0E+00\n1 2 3\n4 5 6\n",
                           "*********\n1 2 3\n4 5 6\n", "New York 1 2\nRome 3 4\nOslo 5 6\n"}) {
    for (const std::optional<bool> header : {std::optional<bool>(), std::optional(false)}) {
      EXPECT_TRUE(fails([&] { table_of(text, {.header = header}); }, {"data.csv:1", "skip_lines"}))
          << text;
    }
  }
  for (const char* text : {"NA,NA\n1,2\n", "red,NA\nblue,2\n", "red,\nblue,2\n", "3*0.\n1\n"})
    EXPECT_EQ(table_of(text).rows(), 2) << text;
  EXPECT_TRUE(refused("#ff0000,2\nred,1\n", {"data.csv:1", "comment or a row"}));
  EXPECT_TRUE(refused("a;b\n1;2\n#WERT!;3\n", {"data.csv:3", "comment or a row"}));
  EXPECT_TRUE(refused("kind,x\nred,1\n% cover,2\n", {"data.csv:3", "comment or a row"}));
  EXPECT_TRUE(refused("a,b\n1,2\n---,---\n3,4\n", {"data.csv:3", "rule or a row"}));
}

TEST(Table, AsksWhetherAShortLineIsATitle) {
  const char* unquoted = "x y\n1 0.5 10\n2 0.7 20\n";
  EXPECT_TRUE(refused(unquoted, {"data.csv:1", "write.table", "skip_lines"}));
  EXPECT_EQ(table_of(unquoted, {.header = true}).names(), (Names{"x", "y"}));
  EXPECT_EQ(table_of(unquoted, {.header = false}).names().size(), 3);
  EXPECT_TRUE(refused("a,b\n5,2,3\n4,5,6\n", {"data.csv:1", "one cell short"}));
  EXPECT_TRUE(refused("x\n1,5\n1,25\n", {"decimal commas", "set separator"}));
  EXPECT_TRUE(holds(table_of("x\n1,5\n1,25\n", {.separator = ';'}).numbers("x"), {1.5, 1.25}));
}

TEST(Table, AStatedHeaderMayBeACommentWithNumbers) {
  const Table table = table_of("# t 400 500\n0 1 2\n1 3 4\n", {.header = true});
  EXPECT_TRUE(holds(table.numbers("400"), {1, 3}));
  EXPECT_TRUE(
      holds(table_of("# my third run\nt 400 500\n1 3 4\n", {.header = true}).numbers("400"), {3}));
  EXPECT_EQ(table_of("%RH,wind\n1,2\n").names(), (Names{"%RH", "wind"}));
}

TEST(Table, RefusesARowThatSumsUpTheOthers) {
  const std::string samples = "id,x,y\na,1,2\nb,2,4\nc,3,6\n";
  for (const char* last :
       {"Total,6,12\n", "TOTAL:,,12\n\n", "Mean,2,4\nMax,3,6\n", "Summe,6,12\n", ",6,12\n"}) {
    EXPECT_TRUE(fails([&] { table_of(samples + last); }, {"data.csv:5", "skip_lines"})) << last;
  }
  EXPECT_EQ(table_of(samples + "Total,6,12\n", {.skip_lines = {5}}).rows(), 3);
  EXPECT_EQ(table_of(samples + "d,6,11\n").rows(), 4);
  EXPECT_EQ(table_of("eclipse,x\ntotal,1\npartial,2\ntotal,4\n").rows(), 3);
  EXPECT_TRUE(refused("x,y\n1,2\n2,3\n3,4\n6,9\n", {"data.csv:5", "skip_lines"}));
  EXPECT_EQ(table_of("x,y\n1,-1\n-1,1\n1,1\n1,1\n").rows(), 4);
  const std::string numbered = ",x,y\n0,1,2\n1,5,7\n";
  EXPECT_TRUE(refused(numbered + "count,2,2\nstd,2.8,3.5\n25%,2,3.2\n", {"data.csv:4"}));
  EXPECT_EQ(table_of(numbered + "X,5,8\n").rows(), 3);
}

TEST(Table, SaysWhatItLeftOutOrCouldNotUse) {
  EXPECT_TRUE(table_of("run,x\nref,3\n# 1,4\n# 2,5\n").guesses().ends_with("from line 3 on"));
  EXPECT_EQ(table_of("run,x\nref,3\n# ended at 4\n").guesses(), "");
  EXPECT_TRUE(fails([] { table_of("# speed lift\n1,2\n3,4\n").numbers("lift"); }, {"Line 1"}));
}

TEST(Table, ReadsMarksBetweenThousandsWhereTheyAreCertain) {
  for (const char* text :
       {"x,y\n\"1,250.5\",1\n\"-12,000\",2\n", "x;y\n1.250,5;1\n-12.000;2\n",
        "x;y\n1\u00a0250,5;1\n-12\u00a0000;2\n", "x;y\n1'250.5;1\n-12'000;2\n"}) {
    EXPECT_TRUE(holds(table_of(text).numbers("x"), {1250.5, -12000})) << text;
  }
  EXPECT_TRUE(holds(table_of("x;y\n1'250;1\n").numbers("x"), {1250}));
  const char* pressures = "p;t\n101.325;20\n950;21\n";
  EXPECT_TRUE(refused(pressures, {"data.csv:2", "'101.325' is ambiguous", "decimal"}));
  EXPECT_TRUE(holds(table_of(pressures, {.decimal = ','}).numbers("p"), {101325, 950}));
  EXPECT_TRUE(holds(table_of(pressures, {.decimal = '.'}).numbers("p"), {101.325, 950}));
  EXPECT_TRUE(holds(table_of("p;t\n101.325;20.5\n").numbers("p"), {101.325}));
  EXPECT_TRUE(refused("x,y\n\"1,25.5\",1\n2,2\n3,3\n", {"not a number"}));
}

TEST(Table, SaysWhatItGuessed) {
  EXPECT_EQ(table_of("# note\na,b\n1,2\n").guesses(), "");
  EXPECT_EQ(table_of("1;2,5\n", {';', ',', false}).guesses(), "");
  EXPECT_TRUE(table_of("Run 3\n;a;b\n0;1,5;2\n")
                  .guesses()
                  .ends_with("data.csv is read with ';' between cells, decimal commas, line 1 left "
                             "out, the names on line 2, the row labels in column 1 left out"));
  EXPECT_TRUE(table_of("1 2\n").guesses().ends_with("spaces between cells, no header"));
}

TEST(Table, ReadsOnlyTheStartOfWhatIsNoTable) {
  const Scratch scratch;
  std::string log;
  while (log.size() < 17 << 20) log += "1 2 3\n1 2 3\nthe solver did not converge\n";
  for (const auto& [start, cause] :
       {std::pair<std::string, std::string>{"\x01\x02", "neither UTF-8"}, {log, "one too many"}}) {
    // The rest is a hole, which takes no room on disk.
    const std::string path = scratch.write("data", start);
    std::filesystem::resize_file(path, std::uint64_t{3} << 30);
    EXPECT_TRUE(fails([&] { read_table(path); }, {cause}));
  }
}

TEST(Table, ExplainsAMissingOrDoubledColumn) {
  const Table table = table_of("sound_db,T,t,x,x\n1,2,3,4,5\n");
  EXPECT_TRUE(fails([&] { table.numbers("sond_db"); }, {"data.csv", "did you mean 'sound_db'"}));
  EXPECT_TRUE(holds(table.numbers("t"), {3}));
  EXPECT_TRUE(fails([&] { table.numbers("x"); }, {"columns 4 and 5"}));
}

TEST(Table, RefusesWhatIsNotUtf8Text) {
  EXPECT_TRUE(refused("gr\xf6\xdf,b\n1,2\n", {"column 1", "UTF-8"}));
  EXPECT_TRUE(refused(std::string_view("\xff\xfex\0,\0y\0", 8), {"UTF-8"}));
  EXPECT_TRUE(refused("", {"empty"}));
  EXPECT_TRUE(refused("# nothing\n", {"no rows"}));
}

TEST(Table, ANameMayDifferOnlyInCaseSpacesAndDashes) {
  const Table table = table_of("Wind speed,u,'=cost,1\n1,2,3,4\n", {.header = true});
  for (const char* name : {"wind_speed", "WIND-SPEED", "U", "=cost"}) {
    EXPECT_TRUE(table.contains(name)) << name;
  }
  for (const char* name : {"u'", "'u", "wind.speed", "cost", "-1"}) {
    EXPECT_FALSE(table.contains(name)) << name;
  }
}

TEST(Csv, WritesEveryDigitAndReadsItBack) {
  const Scratch scratch;
  const std::string path = scratch.path("out.csv");
  write_csv(path, {{"x", tensor({0.1F, 1e-20F})},
                   {"a,b", tensor({1.0 / 3, 2.0, 3.0, 4.0}, {2, 2})},
                   {"n", tensor<std::int64_t>({9007199254740993, -1})}});
  EXPECT_EQ(contents(path),
            "x,\"a,b.0\",\"a,b.1\",n\n0.1,0.3333333333333333,2,9007199254740993\n1e-20,3,4,-1\n");
  EXPECT_TRUE(holds(read_array(path, "a,b.0"), {1.0 / 3, 3}));
  EXPECT_TRUE(fails([&] { write_csv(path, {{"a", ones({2})}, {"b", ones({3})}}); }, {"3 rows"}));
}

TEST(Csv, KeepsTextFromBecomingAFormulaOrAComment) {
  EXPECT_EQ(io::csv_field("=1+2"), "'=1+2");
  EXPECT_EQ(io::csv_field("@a,\"b\""), "\"'@a,\"\"b\"\"\"");
  EXPECT_EQ(io::csv_field("-1"), "-1");
  EXPECT_EQ(io::csv_field("#1"), "\"#1\"");
  EXPECT_EQ(io::csv_field("%a"), "\"%a\"");
  EXPECT_EQ(io::csv_field("-A1"), "'-A1");
  for (const char* signs : {"-", "+", "+/-"}) EXPECT_EQ(io::csv_field(signs), signs);
}

TEST(Text, ATerminalGetsNoCommands) {
  EXPECT_EQ(printable("é\x1b[2J\u009b2J\u00a0"), "é\\x1b[2J\\x9b2J\u00a0");
}

}  // namespace
}  // namespace glia::test
