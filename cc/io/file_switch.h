// Replaces several files of a folder that holds others too, at one instant.
//
// Each name first becomes a symbolic link through DRAFT/now, which leads to
// hard links of the old files. One rename points that at the new ones, and then
// the files take the links' places. A file system without such links, as an
// object store, has no such instant. There the main file goes first and comes
// back last, so that a reader finds no mixture.
#ifndef CC_IO_FILE_SWITCH_H_
#define CC_IO_FILE_SWITCH_H_

#include <string>
#include <vector>

#include "cc/base/status.h"

namespace ckpt {

// The folder of a draft that holds the new files.
inline constexpr char kNewFiles[] = "new";

struct SwitchPlan {
  // From the directory that holds the draft: empty, or a name.
  std::string folder;
  // From the folder. The last of `files` is the main one.
  std::vector<std::string> files, obsolete;
};

// The folders of the files must exist.
Status SwitchFiles(const std::string& draft, const SwitchPlan& plan);

// Ends a switch that was cut off, if there is one, with plain files that are
// all old or all new. Leaves alone what someone has written there since.
Status SettleSwitch(const std::string& draft);

}  // namespace ckpt

#endif  // CC_IO_FILE_SWITCH_H_
