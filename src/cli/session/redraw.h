// Draws a terminal again from the output that its command has written. There is no I/O here.
#pragma once

#include <string>
#include <string_view>

namespace airlock::cli {

// Clears the screen, sets the modes that the output has left on, and repeats its end. Questions to the
// terminal are left out, since their answers would be typed into the command; so are bells, titles and writes
// to the clipboard.
std::string redraw_from(std::string_view output);

}  // namespace airlock::cli
