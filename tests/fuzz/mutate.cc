// Fuzzing without coverage or a special build, and the same each time.
// Usage: mutate TARGET SEEDS COUNT INPUT    It prints how many inputs ran to the end. Each is
// written to the file INPUT first, so that a crash leaves it there. COUNT is the random seed too.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "targets.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const skiff::fuzz::Target& target = skiff::fuzz::FindTarget(argv[1]);
  std::vector<std::string> seeds;
  for (const auto& file : std::set<std::filesystem::path>(
           std::filesystem::directory_iterator(argv[2]), std::filesystem::directory_iterator())) {
    std::ifstream stream(file, std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(stream), std::istreambuf_iterator<char>());
  }
  const int count = std::stoi(argv[3]);
  std::mt19937 random(count);
  int accepted = 0;
  for (int turn = 0; turn < count; ++turn) {
    std::string input = seeds.at(turn % seeds.size());
    const size_t length = input.size() - target.trailer_bytes;
    for (unsigned changes = 1 + random() % 3; changes > 0; --changes) {
      if (target.trailer_bytes > 0 && random() % 4 != 0) {
        skiff::fuzz::MutateTrailer(std::span(input).subspan(length), random);
      } else {
        input[random() % length] = static_cast<char>(random());
      }
    }
    std::ofstream(argv[4], std::ios::binary) << input;
    accepted += Try(target, input) ? 1 : 0;
  }
  std::cout << accepted << '\n';
}
