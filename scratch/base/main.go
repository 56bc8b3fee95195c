package main
import ("context";"fmt";"io";"os";"path/filepath";"syscall";"time"
"github.com/edged/edged/codec"
"github.com/edged/edged/codec/container")
func cpu() time.Duration { var r syscall.Rusage; syscall.Getrusage(0,&r); return time.Duration(r.Utime.Nano()+r.Stime.Nano()) }
func main(){
 dirs,_:=filepath.Glob("/work/shared/corpus/sequences/*/*")
 for _,d:=range dirs{ fs,_:=filepath.Glob(d+"/*"); var k [4]int; var e,de,sp time.Duration; var rest,coded int; var sh []container.Shape
  for _,f:=range fs{ b,_:=os.ReadFile(f); var fr []codec.Frame; t:=cpu()
   r,_:=codec.Encode(context.Background(),container.InMemory(b),codec.EncodeOptions{},func(f codec.Frame)error{fr=append(fr,f);k[f.Kind]+=len(f.Data);return nil}); r.Close(); e+=cpu()-t; t=cpu()
   codec.Decode(context.Background(),io.Discard,func()(f codec.Frame,_ error){f,fr=fr[0],fr[1:];return},codec.DecodeOptions{}); de+=cpu()-t; t=cpu()
   _,p,err:=codec.Split(container.InMemory(b),false,container.NewAllowance(1<<30)); sp+=cpu()-t; if err==nil{rest+=len(p.Rest);coded+=len(p.Coded); sh=nil; for _,r:=range p.Rasters{sh=append(sh,r.Shape)}; if f==fs[3]||f==fs[4] {os.WriteFile("/tmp/refs-rest-"+filepath.Base(d)+filepath.Base(f),p.Rest,0o600)}}}
  fmt.Println(filepath.Base(d),len(fs),k,"rest",rest,"coded",coded,e,de,"split",sp,sh)}
}
